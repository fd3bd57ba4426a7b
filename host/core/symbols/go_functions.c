#include "core/symbols/go_functions.h"

#include <string.h>
#include <sys/param.h>

#include "core/symbols/cfi_reader.h"

/* Offsets in the runtime's _func. Its last word has the flags, and Go 1.20 put one more before that. */
enum {
    NAME_FIELD = 4,
    FRAME_SIZES_FIELD = 16,
    FILES_FIELD = 20,
    LINES_FIELD = 24,
    TABLE_COUNT_FIELD = 28,
    UNIT_FIELD = 32,
};

enum {
    IS_TOP_FRAME = 1 << 8,
    SWITCHES_STACKS = 2 << 8,
    IS_ASSEMBLY = 4 << 8,
    DATA_COUNT_SHIFT = 24,
};

/* After a _func come the offsets of its further tables of values, and then those of its data. */
enum {
    INLINE_INDEX_TABLE = 2,
    INLINE_TREE_DATA = 3,
};

enum {
    MAX_STEPS = 1 << 18, /* in one table, and in all that one look-up consults */
    MAX_TEXT_BYTES = 16 << 10,
    MAX_FRAME_BYTES = 1 << 30,
};

static const struct go_layout {
    uint32_t flags;                             /* of a _func */
    uint32_t call_size, call_name, call_parent; /* of an inlinedCall */
} LAYOUTS[] = {[BS_GO_1_18] = {36, 20, 12, 16}, [BS_GO_1_20] = {40, 16, 4, 8}};

static uint32_t field(const struct bs_go_function *function, uint64_t offset)
{
    return bs_go_word(function->module->functions, function->record + offset);
}

static uint32_t flags_of(const struct bs_go_function *function)
{
    return field(function, LAYOUTS[function->module->format].flags);
}

static uint32_t trailing_word(const struct bs_go_function *function, uint64_t index)
{
    return field(function, LAYOUTS[function->module->format].flags + (index + 1) * sizeof(uint32_t));
}

static const char *text_at(struct bs_go_bytes bytes, uint64_t offset)
{
    if (offset >= bytes.size || !bytes.start[offset] || (offset && bytes.start[offset - 1]))
        return NULL;
    const char *text = (const char *)bytes.start + offset;
    return memchr(text, 0, MIN(bytes.size - offset, MAX_TEXT_BYTES)) ? text : NULL;
}

/* A table is a list of steps: a change of the value, and the amount of code for which that then holds. */
struct go_steps {
    struct bs_cfi_reader reader;
    uint32_t unit, taken, value;
    uint64_t end; /* of the latest step, as an offset in the function */
};

static struct go_steps steps_of(const struct bs_go_function *function, uint32_t table)
{
    const struct bs_go_module *module = function->module;
    const uint8_t *end = module->values.start + module->values.size;
    return (struct go_steps){
        .reader = {.at = table && table < module->values.size ? module->values.start + table : end,
                   .end = end},
        .unit = module->instruction_unit,
        .value = UINT32_MAX,
    };
}

static bool take_step(struct go_steps *steps)
{
    uint32_t change = (uint32_t)bs_cfi_unsigned(&steps->reader);
    if ((!change && steps->taken) || steps->taken++ == MAX_STEPS)
        return false;
    uint64_t amount = bs_cfi_unsigned(&steps->reader);
    steps->value += change & 1 ? ~(change >> 1) : change >> 1;
    steps->end += amount * steps->unit;
    return !steps->reader.failed;
}

/* Negative if there is none, or if `budget` runs out of steps. */
static int32_t value_at(const struct bs_go_function *function, uint32_t table, uint64_t offset, int *budget)
{
    for (struct go_steps steps = steps_of(function, table); take_step(&steps) && --*budget > 0;)
        if (offset < steps.end)
            return (int32_t)steps.value;
    return -1;
}

static uint64_t start_at(const struct bs_go_module *module, uint64_t index)
{
    return module->text + bs_go_word(module->functions, index * sizeof(uint64_t));
}

bool bs_go_function_at(const struct bs_go_module *module, uint32_t index, struct bs_go_function *function)
{
    *function = (struct bs_go_function){
        .module = module,
        .record = bs_go_word(module->functions, index * sizeof(uint64_t) + sizeof(uint32_t)),
        .start = start_at(module, index),
    };
    function->name = text_at(module->names, field(function, NAME_FIELD));
    function->is_assembly = flags_of(function) & IS_ASSEMBLY;
    /* The distance to the next function includes padding. */
    for (struct go_steps steps = steps_of(function, field(function, FRAME_SIZES_FIELD)); take_step(&steps);)
        function->size = steps.end;
    return function->name && function->size;
}

bool bs_go_function_find(const struct bs_go_module *module, uint64_t address, struct bs_go_function *function)
{
    uint32_t low = 0, high = module->function_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (start_at(module, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && bs_go_function_at(module, low - 1, function) && address - function->start < function->size;
}

static void add_saved(struct bs_rule *rule, uint16_t number, int32_t offset)
{
    rule->registers[rule->count++] = (struct bs_recovery){number, BS_AT_OFFSET, offset};
    rule->changed |= 1ULL << number;
    rule->lowest = offset;
}

/* `size` is how far the function has moved the stack pointer. */
static bool describe_frame(struct bs_rule *rule, int32_t size, bool has_left_stack)
{
    const int32_t word = sizeof(uint64_t);
#ifdef __x86_64__
    rule->link = BS_REGISTER_PC;
    rule->link_offset = -word;
    rule->cfa = has_left_stack ? (struct bs_recovery){BS_REGISTER_FP, BS_IS_OFFSET, 2 * word}
                               : (struct bs_recovery){BS_REGISTER_SP, BS_IS_OFFSET, size + word};
    bool has_record = size > 0 || has_left_stack;
#else
    enum {
        LINK_REGISTER = 30
    };
    if (has_left_stack)
        return false;
    rule->link = LINK_REGISTER;
    rule->link_offset = -size;
    rule->cfa = (struct bs_recovery){BS_REGISTER_SP, BS_IS_OFFSET, size};
    bool has_record = size > 0;
#endif
    rule->highest = rule->link_offset;
    rule->is_plain = rule->link_offset < 0;
    if (rule->is_plain)
        add_saved(rule, rule->link, rule->link_offset);
    if (has_record)
        add_saved(rule, BS_REGISTER_FP, rule->link_offset - word);
    rule->has_frame_record = has_record;
    return true;
}

static bool has_frame(const struct bs_go_function *function)
{
    for (struct go_steps steps = steps_of(function, field(function, FRAME_SIZES_FIELD)); take_step(&steps);)
        if (steps.value)
            return true;
    return false;
}

static bool is_named(const struct bs_go_function *function, const char *name)
{
    return strcmp(function->name, name) == 0;
}

bool bs_go_function_rule(const struct bs_go_function *function, uint64_t address, struct bs_rule *rule)
{
    int budget = MAX_STEPS;
    int32_t size = value_at(function, field(function, FRAME_SIZES_FIELD), address - function->start, &budget);
    uint32_t flags = flags_of(function);
    memset(rule, 0, offsetof(struct bs_rule, registers));
    /* These two leave a goroutine for the scheduler, and never return to it. */
    rule->is_outermost = flags & IS_TOP_FRAME || is_named(function, "runtime.mcall") ||
                         is_named(function, "runtime.morestack");
    /* A signal handler makes it seem to be called from wherever the goroutine was. */
    rule->is_signal = is_named(function, "runtime.asyncPreempt");
    if (rule->is_outermost)
        return true;
    /* A function that has a frame switches stacks only after it has made that. */
    bool has_left_stack = flags & SWITCHES_STACKS && (size > 0 || !has_frame(function));
    return size >= 0 && size < MAX_FRAME_BYTES && describe_frame(rule, size, has_left_stack);
}

static struct bs_position position_at(const struct bs_go_function *function, uint64_t offset, int *budget)
{
    const struct bs_go_module *module = function->module;
    int32_t file = value_at(function, field(function, FILES_FIELD), offset, budget);
    int32_t line = value_at(function, field(function, LINES_FIELD), offset, budget);
    if (file < 0 || line <= 0)
        return (struct bs_position){0};
    uint64_t index = (uint64_t)field(function, UNIT_FIELD) + (uint64_t)file;
    const char *path = text_at(module->files, bs_go_word(module->unit_files, index * sizeof(uint32_t)));
    return (struct bs_position){.file = path, .line = path ? (uint64_t)line : 0};
}

void bs_go_function_source(const struct bs_go_function *function, uint64_t address, struct bs_source *source)
{
    const struct bs_go_module *module = function->module;
    const struct go_layout *layout = &LAYOUTS[module->format];
    uint64_t tables = field(function, TABLE_COUNT_FIELD), offset = address - function->start;
    bool has_tree = tables > INLINE_INDEX_TABLE && flags_of(function) >> DATA_COUNT_SHIFT > INLINE_TREE_DATA;
    uint32_t indexes = has_tree ? trailing_word(function, INLINE_INDEX_TABLE) : 0;
    uint64_t tree = trailing_word(function, tables + INLINE_TREE_DATA);
    int budget = MAX_STEPS;
    for (source->count = 0; source->count < BS_MAX_POSITIONS;) {
        struct bs_position *position = &source->positions[source->count++];
        *position = position_at(function, offset, &budget);
        int32_t index = value_at(function, indexes, offset, &budget);
        if (budget <= 0)
            break;
        if (index < 0)
            return;
        uint64_t call = tree + (uint64_t)index * layout->call_size;
        if (call + layout->call_size > module->function_data.size)
            break;
        position->inlined =
            text_at(module->names, bs_go_word(module->function_data, call + layout->call_name));
        offset = bs_go_word(module->function_data, call + layout->call_parent);
        if (!position->inlined || offset >= function->size)
            break;
    }
    /* The line is that of a function that cannot be named. */
    source->count = 0;
}
