#include "core/symbols/bpf_code.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/array.h"
#include "core/perf/rings.h"
#include "core/symbols/bpf_jit.h"
#include "core/system/clock.h"

enum {
    RING_BYTES = 64 * 1024
};

/* A program's symbols are "bpf_prog_TAG_FUNCTION". */
#define PROGRAM_PREFIX "bpf_prog_"
enum {
    PROGRAM_PREFIX_LENGTH = sizeof(PROGRAM_PREFIX) - 1,
    TAG_LENGTH = 2 * BPF_TAG_SIZE
};

struct program {
    struct bs_bpf_jit *jit;
    bool asked_for_details;
    size_t users;
};

/* One function or trampoline. */
struct region {
    uint64_t start, end;
    uint64_t added, removed; /* records have no time, so these are the earliest and the latest possible */
    bool is_unregistered;    /* a record has told of its removal */
    struct program *program; /* NULL for a trampoline, and for a program that went before we could ask */
    char *symbol;            /* NULL if the region was found by its program */
};

struct bs_bpf_code {
    struct bs_rings *rings;
    uint64_t gaps;                /* in the records */
    uint64_t since, until;        /* the records of this round are from between these times */
    BS_ARRAY(struct region) live; /* by address */
    BS_ARRAY(struct region) dead;
    BS_ARRAY(uint64_t) unregistered; /* addresses, in this round */
    BS_ARRAY(uint32_t) loaded;       /* ids, likewise */
};

struct symbol_record {
    uint64_t address;
    uint32_t size;
    uint16_t type, flags;
    char name[];
};

struct program_record {
    uint16_t type, flags;
    uint32_t id;
};

static void release_program(struct program *program)
{
    if (program && --program->users == 0) {
        bs_bpf_jit_free(program->jit);
        free(program);
    }
}

static void release_region(struct region *region)
{
    release_program(region->program);
    free(region->symbol);
}

/* The index of the first live region that ends above the address. */
static size_t position(const struct bs_bpf_code *code, uint64_t address)
{
    size_t low = 0, high = code->live.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (code->live.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int remove_range(struct bs_bpf_code *code, uint64_t start, uint64_t end, struct bs_error *error)
{
    size_t at = position(code, start);
    while (at < code->live.count && code->live.items[at].start < end) {
        struct region *dead = BS_PUSH(&code->dead, error), *live = &code->live.items[at];
        if (!dead)
            return -1;
        *dead = *live;
        dead->removed = code->until;
        memmove(live, live + 1, (--code->live.count - at) * sizeof(*live));
    }
    return 0;
}

static struct region *add_region(struct bs_bpf_code *code, uint64_t start, uint64_t end,
                                 struct bs_error *error)
{
    if (remove_range(code, start, end, error) < 0)
        return NULL;
    size_t at = position(code, start);
    if (!BS_PUSH(&code->live, error))
        return NULL;
    struct region *region = &code->live.items[at];
    memmove(region + 1, region, (code->live.count - 1 - at) * sizeof(*region));
    *region = (struct region){.start = start, .end = end, .added = code->since};
    return region;
}

/* A program that is still loaded tells when it came, and so when those before it at its address had gone. */
static void date_region(struct bs_bpf_code *code, struct region *region)
{
    uint64_t loaded = bs_kernel_time_of(region->program->jit->load_time);
    if (loaded > region->added)
        region->added = loaded;
    for (size_t i = 0; i < code->dead.count; i++) {
        struct region *dead = &code->dead.items[i];
        if (dead->start < region->end && region->start < dead->end && dead->removed > region->added)
            dead->removed = region->added;
    }
}

static int assign_region(struct bs_bpf_code *code, struct program *program,
                         const struct bs_bpf_jit_function *function, struct bs_error *error)
{
    size_t at = position(code, function->address);
    struct region *region = code->live.items + at;
    uint64_t end = function->address + function->size;
    if (at == code->live.count || region->start != function->address || region->end != end ||
        (region->program && region->program->jit->id != program->jit->id))
        region = add_region(code, function->address, end, error);
    if (region && !region->program) {
        region->program = program;
        program->users++;
        date_region(code, region);
    }
    return region ? 0 : -1;
}

/* A program that has gone, or may not be read, is passed over. */
static int add_program(struct bs_bpf_code *code, uint32_t id, bool details, struct bs_error *error)
{
    struct program *program = malloc(sizeof(*program));
    if (!program)
        return bs_fail_memory(error);
    *program = (struct program){bs_bpf_jit_read(id, details, error), details, 1};
    int result = 0;
    for (size_t i = 0; program->jit && i < program->jit->function_count && result == 0; i++) {
        if (program->jit->functions[i].address)
            result = assign_region(code, program, &program->jit->functions[i], error);
    }
    release_program(program);
    return result;
}

static int add_loaded_programs(struct bs_bpf_code *code, struct bs_error *error)
{
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        if (add_program(code, id, false, error) < 0)
            return -1;
    }
    return 0;
}

struct bs_bpf_code *bs_bpf_code_open(struct bs_error *error)
{
    struct bs_bpf_code *code = calloc(1, sizeof(*code));
    if (!code) {
        bs_fail_memory(error);
        return NULL;
    }
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .ksymbol = 1, .bpf_event = 1};
    code->rings = bs_rings_open(RING_BYTES, 1, error);
    bool listening =
        code->rings && (bs_rings_attach(code->rings, &attr, -1, -1, 0, "BPF loads", error) == 0 ||
                        error->kind == BS_PERMISSION);
    if (!listening || add_loaded_programs(code, error) < 0) {
        bs_bpf_code_close(code);
        return NULL;
    }
    return code;
}

void bs_bpf_code_close(struct bs_bpf_code *code)
{
    if (!code)
        return;
    bs_bpf_code_forget(code, UINT64_MAX);
    for (size_t i = 0; i < code->live.count; i++)
        release_region(&code->live.items[i]);
    bs_rings_close(code->rings);
    free(code->live.items);
    free(code->dead.items);
    free(code->unregistered.items);
    free(code->loaded.items);
    free(code);
}

int bs_bpf_code_descriptor(const struct bs_bpf_code *code)
{
    return bs_rings_descriptor(code->rings);
}

static int register_symbol(struct bs_bpf_code *code, const struct symbol_record *symbol,
                           struct bs_error *error)
{
    struct region *region = add_region(code, symbol->address, symbol->address + symbol->size, error);
    if (!region)
        return -1;
    region->symbol = strdup(symbol->name);
    return region->symbol ? 0 : bs_fail_memory(error);
}

/* The record may be of a region whose successor has been registered already. */
static int unregister_symbol(struct bs_bpf_code *code, uint64_t address, struct bs_error *error)
{
    for (size_t i = 0; i < code->dead.count; i++) {
        struct region *dead = &code->dead.items[i];
        if (dead->start == address && !dead->is_unregistered) {
            dead->is_unregistered = true;
            return 0;
        }
    }
    size_t first = code->dead.count;
    if (remove_range(code, address, address + 1, error) < 0)
        return -1;
    if (first < code->dead.count)
        code->dead.items[first].is_unregistered = true;
    return 0;
}

static int take_record(struct bs_bpf_code *code, const struct bs_record *record, struct bs_error *error)
{
    const struct program_record *program = record->body;
    if (record->type == PERF_RECORD_BPF_EVENT && program->type == PERF_BPF_EVENT_PROG_LOAD) {
        uint32_t *id = BS_PUSH(&code->loaded, error);
        if (!id)
            return -1;
        *id = program->id;
    } else if (record->type == PERF_RECORD_KSYMBOL) {
        const struct symbol_record *symbol = record->body;
        if (!(symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
            return register_symbol(code, symbol, error);
        uint64_t *address = BS_PUSH(&code->unregistered, error);
        if (!address)
            return -1;
        *address = symbol->address;
    }
    return 0;
}

/* Records of different CPUs have no order, so new symbols come first, then removals, then programs. */
static int take_round(struct bs_bpf_code *code, struct bs_error *error)
{
    struct bs_record record;
    code->unregistered.count = code->loaded.count = 0;
    while (bs_rings_next(code->rings, code->until, &record)) {
        if (take_record(code, &record, error) < 0)
            return -1;
    }
    for (size_t i = 0; i < code->unregistered.count; i++) {
        if (unregister_symbol(code, code->unregistered.items[i], error) < 0)
            return -1;
    }
    for (size_t i = 0; i < code->loaded.count; i++) {
        if (add_program(code, code->loaded.items[i], true, error) < 0)
            return -1;
    }
    uint64_t gaps_before = code->gaps;
    code->gaps = bs_rings_lost(code->rings) + bs_rings_arrivals(code->rings);
    return code->gaps == gaps_before ? 0 : add_loaded_programs(code, error);
}

int bs_bpf_code_drain(struct bs_bpf_code *code, struct bs_error *error)
{
    uint64_t horizon = bs_rings_refresh(code->rings);
    code->until = bs_kernel_now();
    int result = take_round(code, error);
    code->since = horizon;
    return result;
}

static void read_details(struct program *program)
{
    if (program->asked_for_details)
        return;
    struct bs_error ignored;
    struct bs_bpf_jit *jit = bs_bpf_jit_read(program->jit->id, true, &ignored);
    program->asked_for_details = true;
    if (jit && jit->function_count && jit->functions[0].address) {
        bs_bpf_jit_free(program->jit);
        program->jit = jit;
    } else {
        bs_bpf_jit_free(jit);
    }
}

void bs_bpf_code_learn(struct bs_bpf_code *code, uint32_t id)
{
    for (size_t i = 0; i < code->live.count; i++) {
        struct program *program = code->live.items[i].program;
        if (program && program->jit->id == id)
            read_details(program);
    }
}

void bs_bpf_code_forget(struct bs_bpf_code *code, uint64_t time)
{
    size_t kept = 0;
    for (size_t i = 0; i < code->dead.count; i++) {
        if (code->dead.items[i].removed < time)
            release_region(&code->dead.items[i]);
        else
            code->dead.items[kept++] = code->dead.items[i];
    }
    code->dead.count = kept;
}

static bool holds(const struct region *region, uint64_t address, uint64_t time)
{
    return region->start <= address && address < region->end && region->added <= time;
}

static bool have_one_name(const struct region *a, const struct region *b)
{
    return a->symbol && b->symbol && strcmp(a->symbol, b->symbol) == 0;
}

/* Where programs followed one another within one round, and have gone, it is not known whose code it was. */
static const struct region *find(const struct bs_bpf_code *code, uint64_t address, uint64_t time)
{
    static const struct region undecided = {.symbol = PROGRAM_PREFIX "0000000000000000_[unknown]"};
    size_t at = position(code, address);
    const struct region *found = NULL;
    if (at < code->live.count && holds(&code->live.items[at], address, time))
        found = &code->live.items[at];
    for (size_t i = 0; i < code->dead.count; i++) {
        const struct region *region = &code->dead.items[i];
        if (!holds(region, address, time) || time >= region->removed)
            continue;
        if (found && !have_one_name(found, region))
            return &undecided;
        found = found ? found : region;
    }
    return found;
}

bool bs_bpf_code_contains(const struct bs_bpf_code *code, uint64_t address, uint64_t time)
{
    return find(code, address, time) != NULL;
}

static void symbolize_by_ksymbol(const char *symbol, struct bs_frame *frame)
{
    frame->name = symbol;
    if (!symbol || strncmp(symbol, PROGRAM_PREFIX, PROGRAM_PREFIX_LENGTH) != 0) {
        frame->kind = BS_FRAME_KERNEL;
        frame->object = "bpf";
        return;
    }
    if (strlen(symbol) > PROGRAM_PREFIX_LENGTH + TAG_LENGTH + 1)
        frame->name += PROGRAM_PREFIX_LENGTH + TAG_LENGTH + 1;
    frame->object = frame->name;
}

bool bs_bpf_code_symbolize(struct bs_bpf_code *code, uint64_t address, uint64_t time, struct bs_frame *frame,
                           uint64_t *callee)
{
    const struct region *region = find(code, address, time);
    if (!region)
        return false;
    *frame = (struct bs_frame){.kind = BS_FRAME_BPF, .address = address};
    *callee = 0;
    if (!region->program) {
        symbolize_by_ksymbol(region->symbol, frame);
        return true;
    }
    read_details(region->program);
    const struct bs_bpf_jit *jit = region->program->jit;
    const struct bs_bpf_jit_function *function = bs_bpf_jit_function_at(jit, address);
    const struct bs_bpf_jit_line *line = bs_bpf_jit_line_at(jit, function, address);
    frame->name = function->name;
    frame->object = jit->name;
    frame->program_id = jit->id;
    if (line) {
        frame->file = line->file;
        frame->line = line->number;
        frame->text = line->text;
    }
    *callee = bs_bpf_jit_callee(function, address + 1);
    return true;
}
