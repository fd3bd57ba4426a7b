#include "core/unwind/symbolizer.h"

#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "core/symbols/argument_probe.h"
#include "core/symbols/mapping_records.h"
#include "core/symbols/space_scan.h"
#include "core/system/clock.h"
#include "core/unwind/copied_stack.h"
#include "core/unwind/live_stack.h"
#include "core/unwind/python/python_programs.h"
#include "core/unwind/walk.h"

/* Forgetting makes system calls, so it waits until there may be something to gain. */
enum {
    FORGET_INTERVAL_NS = 100 * 1000 * 1000
};

struct bs_symbolizer {
    struct bs_mapping_records *records;
    struct bs_argument_probe *arguments; /* NULL unless command lines are wanted and can be had */
    struct bs_address_spaces spaces;
    uint64_t horizon; /* all records up to this time have been applied */
    uint64_t forgotten, lost, arrivals, unanswered;
    uint64_t truncated[BS_TRUNCATIONS];
    bool is_disabled;
    struct bs_code_cache cache;
    struct bs_walk_result result;
    struct bs_live_stack live;
    struct bs_python_programs python;
};

/* Sampling needs no BPF, so it goes on without the command lines of new programs where that is refused. */
static int open_arguments(struct bs_symbolizer *symbolizer, const struct bs_image_options *options,
                          struct bs_error *error)
{
    if (!options->command && !options->keeps_command_lines)
        return 0;
    symbolizer->arguments = bs_argument_probe_open(error);
    return symbolizer->arguments || error->kind == BS_PERMISSION || error->kind == BS_UNSUPPORTED ? 0 : -1;
}

struct bs_symbolizer *bs_symbolizer_open(const struct bs_symbolizer_options *options, struct bs_error *error)
{
    struct bs_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
    if (!symbolizer) {
        bs_fail_memory(error);
        return NULL;
    }
    symbolizer->python = BS_NO_PYTHON_PROGRAMS;
    symbolizer->spaces.python = &symbolizer->python;
    symbolizer->spaces.on_mapped = bs_python_programs_notice;
    if (bs_address_spaces_open(&symbolizer->spaces, options->symfs, &options->images, error) == 0 &&
        open_arguments(symbolizer, &options->images, error) == 0 &&
        (symbolizer->records = bs_mapping_records_open(error)))
        return symbolizer;
    bs_symbolizer_close(symbolizer);
    return NULL;
}

void bs_symbolizer_close(struct bs_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    bs_mapping_records_close(symbolizer->records);
    bs_argument_probe_close(symbolizer->arguments);
    bs_python_programs_close(&symbolizer->python);
    bs_code_cache_free(&symbolizer->cache);
    bs_address_spaces_close(&symbolizer->spaces);
    free(symbolizer);
}

int bs_symbolizer_descriptor(const struct bs_symbolizer *symbolizer)
{
    return bs_mapping_records_descriptor(symbolizer->records);
}

static void apply_arguments(struct bs_address_spaces *spaces, const struct bs_event_batch *batch)
{
    for (size_t i = 0; i < batch->records.count; i++) {
        const struct arguments_record *record = (const void *)(batch->bytes + batch->records.items[i].offset);
        struct bs_address_space *space = bs_address_spaces_at(spaces, (pid_t)record->pid, record->time);
        if (space)
            bs_images_set_arguments(&spaces->images, space->image, record->bytes, record->size);
    }
}

int bs_symbolizer_drain(struct bs_symbolizer *symbolizer, struct bs_error *error)
{
    /* These are read first, so that the records of their execs have come when they are applied. */
    const struct bs_event_batch *arguments = NULL;
    if (symbolizer->arguments && !(arguments = bs_argument_probe_read(symbolizer->arguments, error)))
        return -1;
    if (bs_requests_collect(&symbolizer->spaces.requests, error) < 0 ||
        bs_mapping_records_drain(symbolizer->records, &symbolizer->spaces, &symbolizer->horizon, error) < 0)
        return -1;
    if (arguments)
        apply_arguments(&symbolizer->spaces, arguments);
    struct bs_rings *rings = bs_mapping_records_rings(symbolizer->records);
    uint64_t lost = bs_rings_lost(rings), arrivals = bs_rings_arrivals(rings);
    if (lost == symbolizer->lost && arrivals == symbolizer->arrivals)
        return 0;
    symbolizer->arrivals = arrivals;
    symbolizer->lost = lost;
    return bs_address_spaces_invalidate(&symbolizer->spaces, symbolizer->horizon, error);
}

int bs_symbolizer_enable(struct bs_symbolizer *symbolizer, bool enabled, struct bs_error *error)
{
    if (enabled == !symbolizer->is_disabled)
        return 0;
    if (bs_symbolizer_drain(symbolizer, error) < 0 ||
        (symbolizer->arguments && bs_argument_probe_enable(symbolizer->arguments, enabled, error) < 0) ||
        bs_rings_enable(bs_mapping_records_rings(symbolizer->records), enabled, error) < 0)
        return -1;
    symbolizer->is_disabled = !enabled;
    return enabled ? bs_address_spaces_invalidate(&symbolizer->spaces, symbolizer->horizon, error) : 0;
}

/* Brings what we know of a process up to `time`. Gives 0 if it does not answer, and else 1. */
static int catch_up(struct bs_symbolizer *symbolizer, pid_t pid, uint64_t time, struct bs_error *error)
{
    if (time > symbolizer->horizon && bs_symbolizer_drain(symbolizer, error) < 0)
        return -1;
    uint64_t misses = symbolizer->spaces.requests.misses;
    int scanned = pid > 0 ? bs_address_spaces_follow(&symbolizer->spaces, pid, error) : 0;
    if (scanned == 0)
        return symbolizer->spaces.requests.misses == misses;
    return scanned < 0 || bs_symbolizer_drain(symbolizer, error) < 0 ? -1 : 1;
}

int bs_symbolizer_follow(struct bs_symbolizer *symbolizer, pid_t pid, struct bs_error *error)
{
    symbolizer->spaces.follows_all |= pid == BS_EVERY_PROCESS;
    return catch_up(symbolizer, pid, bs_kernel_now(), error) < 0 ? -1 : 0;
}

int bs_symbolizer_keep_images(struct bs_symbolizer *symbolizer, pid_t pid, struct bs_error *error)
{
    if (catch_up(symbolizer, pid, 0, error) < 0)
        return -1;
    bs_address_spaces_use_images(&symbolizer->spaces, pid);
    return 0;
}

struct bs_images *bs_symbolizer_images(struct bs_symbolizer *symbolizer)
{
    return &symbolizer->spaces.images;
}

int bs_symbolizer_hold(struct bs_symbolizer *symbolizer, pid_t pid, struct bs_error *error)
{
    if (catch_up(symbolizer, pid, 0, error) < 0)
        return -1;
    struct bs_address_space *space = bs_address_spaces_at(&symbolizer->spaces, pid, UINT64_MAX);
    for (; space; space = space->earlier)
        if (space->image)
            space->image->is_held = true;
    return 0;
}

uint64_t bs_symbolizer_dropped_images(const struct bs_symbolizer *symbolizer)
{
    return symbolizer->spaces.images.dropped +
           (symbolizer->arguments ? bs_argument_probe_dropped(symbolizer->arguments) : 0);
}

void bs_symbolizer_forget(struct bs_symbolizer *symbolizer, uint64_t time)
{
    if (time < symbolizer->forgotten + FORGET_INTERVAL_NS)
        return;
    symbolizer->forgotten = time;
    bs_address_spaces_forget(&symbolizer->spaces, time < symbolizer->horizon ? time : symbolizer->horizon);
}

uint64_t bs_symbolizer_lost(const struct bs_symbolizer *symbolizer)
{
    return symbolizer->lost;
}

uint64_t bs_symbolizer_unanswered(const struct bs_symbolizer *symbolizer)
{
    return symbolizer->unanswered;
}

const struct bs_unwind_notes *bs_symbolizer_notes(const struct bs_symbolizer *symbolizer)
{
    return &symbolizer->result.notes;
}

void bs_symbolizer_note(struct bs_symbolizer *symbolizer, const char *sentence)
{
    bs_unwind_notes_add(&symbolizer->result.notes, sentence);
}

struct bs_python_programs *bs_symbolizer_python(struct bs_symbolizer *symbolizer)
{
    return &symbolizer->python;
}

void bs_symbolizer_count_truncated(const struct bs_symbolizer *symbolizer, uint64_t counts[BS_TRUNCATIONS])
{
    memcpy(counts, symbolizer->truncated, sizeof(symbolizer->truncated));
}

int bs_symbolizer_copy_late_names(struct bs_symbolizer *symbolizer, bs_late_names *names,
                                  struct bs_error *error)
{
    return bs_late_names_copy(&symbolizer->spaces, names, error);
}

void bs_symbolizer_forget_late_names(struct bs_symbolizer *symbolizer)
{
    bs_late_names_forget(&symbolizer->spaces);
}

static int unwind(struct bs_symbolizer *symbolizer, const struct bs_user_stack *stack,
                  struct bs_stack_memory *memory, struct bs_user_frames *frames, struct bs_error *error)
{
    struct bs_address_spaces *spaces = &symbolizer->spaces;
    int is_followed = catch_up(symbolizer, stack->pid, stack->time, error);
    if (is_followed < 0)
        return -1;
    bs_address_spaces_use_images(spaces, stack->pid);
    uint64_t misses = spaces->requests.misses;
    struct bs_walk_result *result = &symbolizer->result;
    bs_walk(spaces, &symbolizer->cache, stack, memory, result);
    if (result->unmapped && bs_space_scan_for_address(spaces, stack->pid, stack->time, result->unmapped))
        bs_walk(spaces, &symbolizer->cache, stack, memory, result);
    if (result->truncation != BS_NOT_CUT)
        symbolizer->truncated[result->truncation]++;
    symbolizer->unanswered += !is_followed || spaces->requests.misses > misses;
    *frames = (struct bs_user_frames){result->frames, result->count, result->truncation == BS_CUT_AT_COPY,
                                      result->lacks_python};
    return 0;
}

int bs_symbolizer_unwind(struct bs_symbolizer *symbolizer, const struct bs_user_stack *stack,
                         struct bs_user_frames *frames, struct bs_error *error)
{
    struct bs_copied_stack copy;
    bs_copied_stack_begin(&copy, stack);
    return unwind(symbolizer, stack, &copy.memory, frames, error);
}

int bs_symbolizer_unwind_asleep(struct bs_symbolizer *symbolizer, const struct bs_user_stack *stack,
                                pid_t tid, struct bs_user_frames *frames, struct bs_error *error)
{
    bs_live_stack_begin(&symbolizer->live, &symbolizer->spaces.requests, stack, tid);
    return unwind(symbolizer, stack, &symbolizer->live.memory, frames, error);
}

const struct bs_runtime_lock *bs_symbolizer_lock(const struct bs_symbolizer *symbolizer)
{
    return symbolizer->result.lock.kind ? &symbolizer->result.lock : NULL;
}

/* Only mappings of code are followed. A binary's variables lie after its code, before any other binary's. */
struct bs_variable bs_symbolizer_variable(struct bs_symbolizer *symbolizer, pid_t pid, uint64_t address,
                                          uint64_t time)
{
    const struct bs_address_space *space = bs_address_spaces_at(&symbolizer->spaces, pid, time);
    const struct bs_region *nearest = NULL;
    for (size_t i = 0; space && i < space->regions.count; i++) {
        const struct bs_region *region = &space->regions.items[i];
        if (region->module && region->start <= address && region->since <= time && time < region->until &&
            (!nearest || region->start >= nearest->start))
            nearest = region;
    }
    return nearest ? bs_module_variable(nearest->module, nearest->offset, address - nearest->start)
                   : (struct bs_variable){0};
}
