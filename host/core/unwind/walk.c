#include "core/unwind/walk.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/symbols/late_names.h"
#include "core/unwind/inferred_step.h"
#include "core/unwind/native_frames.h"
#include "core/unwind/runtimes.h"
#include "stack_parts.h"

/* Places and frames are filled where they lie: to copy one that was just written stalls the CPU. */
static void locate(const struct bs_walk *walk, uint64_t address, struct bs_place *place)
{
    const struct bs_region *region =
        walk->space ? bs_address_space_region(walk->space, address, walk->stack->time) : NULL;
    *place = (struct bs_place){.address = address, .region = region};
    if (region && region->module)
        place->code =
            *bs_code_cache_find(walk->cache, region->module, address - region->start + region->offset);
    if (!place->code.name && walk->space) {
        place->code.name = bs_address_space_jit_name(walk->space, address, walk->stack->time);
        place->has_jit_name = place->code.name != NULL;
    }
}

static const struct bs_rule *rule_at(const struct bs_walk *walk, uint64_t address)
{
    struct bs_place place;
    locate(walk, address, &place);
    return place.code.rule;
}

/* A call can be the last instruction of its function, so a return address is looked up one byte early. */
static void locate_caller(const struct bs_walk *walk, uint64_t return_address, struct bs_place *place)
{
    locate(walk, return_address - 1, place);
    /* But a signal handler returns to the first instruction of a function that never called it. */
    if (place->code.rule && place->code.rule->is_signal) {
        locate(walk, return_address, place);
    } else if (place->region && place->region->path[0] == '[' && strcmp(place->region->path, "[vdso]") == 0) {
        locate(walk, return_address, place);
        if (!place->code.is_signal_return)
            locate(walk, return_address - 1, place);
    }
}

/* Keeps the last slot for the mark. */
struct bs_frame *bs_walk_add_frame(struct bs_walk *walk, const struct bs_place *place, const char *name)
{
    struct bs_walk_result *result = walk->result;
    if (result->count == BS_MAX_USER_FRAMES - 1) {
        result->is_full = true;
        return NULL;
    }
    struct bs_frame *frame = &result->frames[result->count++];
    *frame = (struct bs_frame){.kind = BS_FRAME_USER, .address = place->address, .name = name};
    const struct bs_region *region = place->region;
    if (region) {
        frame->object = region->path[0] ? region->path : "[anon]";
        frame->build_id = region->module ? bs_module_build_id(region->module) : NULL;
        frame->start = region->start;
        frame->limit = region->limit;
        frame->offset = region->offset;
    }
    return frame;
}

void bs_walk_note(struct bs_walk *walk, const char *format, ...)
{
    char sentence[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    bs_unwind_notes_add(&walk->result->notes, sentence);
}

/* Adds all the frames that a place stands for. Returns whether they found room. */
static bool add_frames(struct bs_walk *walk, const struct bs_place *place)
{
    if (walk->has_runtimes && bs_runtimes_add_frames(walk, place))
        return !walk->result->is_full;
    bs_native_frames_add(walk, place);
    if (!place->code.name && place->region && !place->region->module)
        bs_late_names_want(walk->spaces, walk->space, place->region, place->address);
    return !walk->result->is_full;
}

static bool is_code(const struct bs_place *place)
{
    return place->region || place->code.name;
}

/* Where the kernel's chain has the caller of the function whose frame record is at `record`; or its length.
 */
static size_t position_in_chain(const struct bs_walk *walk, uint64_t record)
{
    uint64_t next = walk->stack->registers.values[BS_REGISTER_FP];
    size_t position = 1;
    while (position < walk->stack->chain_length && next != record)
        position = bs_stack_read(walk->memory, next, &next) ? position + 1 : walk->stack->chain_length;
    return position;
}

/* The chain skips the caller of any function that keeps no frame pointer, so it is followed only up to one.
 * Returns whether it reached the outermost frame.
 */
static bool follow_chain(struct bs_walk *walk, struct bs_place place)
{
    if (!bs_register_is_known(&walk->registers, BS_REGISTER_FP))
        return false;
    for (size_t i = position_in_chain(walk, walk->registers.values[BS_REGISTER_FP]);
         i < walk->stack->chain_length; i++) {
        if (place.code.rule && !bs_rule_keeps_frame_pointer(place.code.rule))
            return false;
        locate_caller(walk, bs_code_address(walk->stack->chain[i]), &place);
        if (!is_code(&place) || !add_frames(walk, &place))
            return false;
        if (place.code.rule && place.code.rule->is_outermost)
            return true;
    }
    return false;
}

/* arm64's vDSO and PLT stubs have neither rules nor frame records, but leave the link register alone. */
static bool leaves_frameless_leaf(struct bs_walk *walk, const struct bs_place *place)
{
    struct bs_registers caller = walk->registers;
    if (!place->region || !place->region->module ||
        bs_step_by_link_register(walk->memory, &caller) != BS_STEPPED)
        return false;
    /* After a call of its own, the register points back into the function, which has no rule. */
    if (!rule_at(walk, caller.values[BS_REGISTER_PC] - 1))
        return false;
    /* Other leaves may have moved the stack pointer. A caller without a frame record cannot do without it. */
    if (place->code.is_stub)
        caller.known = walk->registers.known;
    walk->registers = caller;
    return true;
}

/* glibc's rule for clone ends before its system call, for the child's sake. It still holds in the parent. */
static bool leaves_clone(struct bs_walk *walk, const struct bs_place *place)
{
#ifdef __x86_64__
    enum {
        RESULT_REGISTER = 0,
        SYSCALL_BYTES = 2
    };
    if (!bs_register_is_known(&walk->registers, RESULT_REGISTER) ||
        !walk->registers.values[RESULT_REGISTER] || rule_at(walk, place->address - SYSCALL_BYTES))
        return false;
    const struct bs_region *region = place->region;
    char before[SYSCALL_BYTES];
    if (!region || !region->module ||
        !bs_module_read(region->module, place->address - SYSCALL_BYTES - region->start + region->offset,
                        before, sizeof(before)) ||
        memcmp(before, "\x0f\x05", sizeof(before)) != 0)
        return false;
    const struct bs_rule *rule = rule_at(walk, place->address - SYSCALL_BYTES - 1);
    return rule && bs_step_by_rule(rule, walk->memory, &walk->registers) == BS_STEPPED;
#else
    (void)walk, (void)place;
    return false;
#endif
}

static enum bs_step step(struct bs_walk *walk, const struct bs_place *place)
{
    enum bs_step outcome;
    if (walk->has_runtimes && bs_runtimes_step(walk, place, &outcome)) {
        walk->is_interrupted = walk->came_by_frame_pointer = false;
        return outcome;
    }
    struct bs_registers *registers = &walk->registers;
    bool ends_chain = bs_register_is_known(registers, BS_REGISTER_FP) &&
                      registers->values[BS_REGISTER_FP] == 0 &&
                      (walk->came_by_frame_pointer || place->code.is_entry);
    bool was_interrupted = walk->is_interrupted;
    walk->came_by_frame_pointer = false;
    walk->is_interrupted = place->code.is_signal_return;
    if (walk->is_interrupted)
        return bs_step_over_signal(walk->memory, registers);
    if (place->code.rule) {
        walk->is_interrupted = place->code.rule->is_signal;
        return bs_step_by_rule(place->code.rule, walk->memory, registers);
    }
    if (was_interrupted && leaves_clone(walk, place))
        return BS_STEPPED;
    if ((outcome = bs_step_by_inference(walk, place, was_interrupted)) != BS_STUCK)
        return outcome;
    if (was_interrupted && leaves_frameless_leaf(walk, place))
        return BS_STEPPED;
    walk->came_by_frame_pointer = true;
    return ends_chain ? BS_OUTERMOST : bs_step_by_frame_pointer(walk->memory, registers);
}

/* Through most of an exec, the registers are still those of a program whose mappings and stack have gone. */
static bool is_in_exec(struct bs_walk *walk, struct bs_place *place)
{
    if (is_code(place) || !walk->space || !walk->space->earlier)
        return false;
    struct bs_walk before = *walk;
    before.space = walk->space->earlier;
    struct bs_place old;
    locate(&before, place->address, &old);
    if (!old.code.name || !strstr(old.code.name, "execve"))
        return false;
    *place = old;
    return true;
}

/* Call it after a step. A return probe's trampoline stands for the address that the kernel has put aside. */
static void undo_return_probe(struct bs_walk *walk)
{
#ifdef __x86_64__
    const uint64_t pushed_by_call = sizeof(uint64_t);
#else
    const uint64_t pushed_by_call = 0;
#endif
    uint64_t *values = walk->registers.values;
    const struct bs_region *region =
        walk->space ? bs_address_space_region(walk->space, values[BS_REGISTER_PC], walk->stack->time) : NULL;
    if (region && strncmp(region->path, "[uprobes", strlen("[uprobes")) != 0)
        return;
    for (size_t i = 0; i < walk->stack->return_count; i++) {
        if (walk->stack->returns[i].stack_pointer + pushed_by_call == values[BS_REGISTER_SP]) {
            values[BS_REGISTER_PC] = walk->stack->returns[i].address;
            return;
        }
    }
}

/* A frame pointer that leads far away is just a number, and more of the stack would not help. */
static enum bs_truncation why_stuck(const struct bs_walk *walk)
{
    if (walk->result->unmapped)
        return BS_CUT_WITHOUT_MAPPING;
    const uint64_t *values = walk->registers.values;
    bool is_astray =
        walk->came_by_frame_pointer && values[BS_REGISTER_FP] - values[BS_REGISTER_SP] > LARGEST_STACK_LIMIT;
    return walk->memory->has_missed && !is_astray ? BS_CUT_AT_COPY : BS_CUT_WITHOUT_RULE;
}

static enum bs_truncation climb(struct bs_walk *walk)
{
    struct bs_place place;
    locate(walk, walk->registers.values[BS_REGISTER_PC], &place);
    if (is_in_exec(walk, &place) || walk->registers.compat) {
        add_frames(walk, &place);
        /* An exec has discarded its callers, so none is missing. */
        return walk->registers.compat ? BS_CUT_IN_32_BITS : BS_NOT_CUT;
    }
    while (add_frames(walk, &place)) {
        if (!is_code(&place))
            walk->result->unmapped = place.address;
        walk->memory->has_missed = false;
        enum bs_step outcome = step(walk, &place);
        if (outcome == BS_OUTERMOST)
            return BS_NOT_CUT;
        if (outcome == BS_STUCK) {
            enum bs_truncation cause = why_stuck(walk);
            return follow_chain(walk, place) ? BS_NOT_CUT : cause;
        }
        if (walk->stack->return_count)
            undo_return_probe(walk);
        uint64_t counter = walk->registers.values[BS_REGISTER_PC];
        if (walk->is_interrupted)
            locate(walk, counter, &place);
        else
            locate_caller(walk, counter, &place);
        if (!is_code(&place)) {
            walk->result->unmapped = walk->result->unmapped ? walk->result->unmapped : place.address;
            return BS_CUT_WITHOUT_MAPPING;
        }
    }
    return BS_CUT_AT_DEPTH;
}

/* Another CPU made the copy, and each step needs the last, so its cache misses would come one at a time. */
static void prefetch_stack(const struct bs_stack_memory *memory)
{
    enum {
        LINE_BYTES = 64,
        USUAL_STACK_BYTES = 3072
    };
    for (size_t at = 0; at < memory->size && at < USUAL_STACK_BYTES; at += LINE_BYTES)
        __builtin_prefetch(memory->bytes + at);
}

void bs_walk(struct bs_address_spaces *spaces, struct bs_code_cache *cache, const struct bs_user_stack *stack,
             struct bs_stack_memory *memory, struct bs_walk_result *result)
{
    struct bs_walk walk = {
        .spaces = spaces,
        .cache = cache,
        .space = bs_address_spaces_at(spaces, stack->pid, stack->time),
        .stack = stack,
        .memory = memory,
        .result = result,
        .registers = stack->registers,
        .is_interrupted = true,
    };
    prefetch_stack(memory);
    result->count = result->unmapped = 0;
    result->is_full = result->lacks_python = false;
    if (stack->asks_for_lock) {
        result->lock = (struct bs_runtime_lock){0};
        walk.lock = &result->lock;
    }
    walk.has_runtimes = bs_runtimes_begin(&walk);
    if ((result->truncation = climb(&walk)) == BS_NOT_CUT)
        return;
    if (walk.has_runtimes && !result->is_full)
        bs_runtimes_add_lost_frames(&walk);
    result->frames[result->count++] = (struct bs_frame){.kind = BS_FRAME_MARK, .name = "[truncated]"};
}
