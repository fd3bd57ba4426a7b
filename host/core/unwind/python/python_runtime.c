#include "core/unwind/python/python_runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/perf/held_parts.h"
#include "core/system/clock.h"
#include "core/unwind/python/python_programs.h"
#include "core/unwind/python/python_requests.h"
#include "core/unwind/walk.h"

enum {
    MAX_FUNCTION_BYTES = 16 << 20,
    ANNOUNCING_PAUSE_NS = 500 * 1000 * 1000,
    LARGEST_STACK = 64 << 20,
    /* Each frame of each stack can bring a huge table of lines, so those of a process are read at a set rate.
     */
    NS_PER_LINES_BYTE = 1000,
    LINES_BURST_BYTES = 2 << 20,
};

static const char EVALUATOR[] = "_PyEval_EvalFrameDefault";

struct python_interpreter {
    struct bs_python_process process;
    uint64_t code; /* the start of its region */
    uint64_t announces_from;
    uint64_t lines_paid_at; /* when the tables that were read are within their rate */

    /* Of the stack at hand. */
    const struct python_stack *stack; /* or NULL */
    uint32_t next;                    /* the first of its frames that is not placed */
    struct python_stack *read;        /* by us, and not by BPF; NULL until that is needed */
};

static void *open_interpreter(struct bs_walk *walk, const struct bs_region *region)
{
    struct bs_python_finding finding;
    if (!bs_python_programs_find(walk->space, region, &finding))
        return NULL;
    if (finding.obstacle) {
        char version[sizeof("255.255")];
        snprintf(version, sizeof(version), "%u.%u", finding.version >> 24, finding.version >> 16 & 0xff);
        bs_walk_note(walk, "CPython %s has only native frames, as it %s",
                     finding.version ? version : "3.10 or older", finding.obstacle);
        return NULL;
    }
    struct python_interpreter *interpreter = calloc(1, sizeof(*interpreter));
    if (interpreter)
        *interpreter =
            (struct python_interpreter){{finding.program, walk->space->pid, {0}}, .code = region->start};
    return interpreter;
}

static void close_interpreter(void *state)
{
    struct python_interpreter *interpreter = state;
    bs_hash_table_free(&interpreter->process.threads);
    free(interpreter->read);
    free(interpreter);
}

static void take_functions(struct bs_python_functions *functions, const struct bs_user_stack *stack)
{
    if (functions->bytes > MAX_FUNCTION_BYTES)
        bs_python_functions_clear(functions);
    for (const struct stack_part *part = NULL; (part = bs_stack_part_next(stack, PART_PYTHON_CODE, part));) {
        const struct python_code *code = (const struct python_code *)(part + 1);
        if (part->size >= sizeof(*code))
            bs_python_functions_add(functions, code->id, code, part->size);
    }
}

/* A sample that was skipped can have left its parts to the next, so the last one counts. */
static const struct python_stack *sent_stack(const struct bs_user_stack *taken)
{
    const struct python_stack *found = NULL;
    for (const struct stack_part *part = NULL; (part = bs_stack_part_next(taken, PART_PYTHON_STACK, part));) {
        const struct python_stack *stack = (const struct python_stack *)(part + 1);
        size_t header = offsetof(struct python_stack, frames);
        if (part->size >= header && stack->count <= (part->size - header) / sizeof(*stack->frames))
            found = stack;
    }
    return found;
}

static void read_sleeping_stack(struct python_interpreter *interpreter, struct bs_walk *walk)
{
    if (!interpreter->read && !(interpreter->read = malloc(sizeof(*interpreter->read))))
        return;
    if (bs_python_request_stack(&walk->spaces->requests, &interpreter->process, walk->stack,
                                interpreter->read))
        interpreter->stack = interpreter->read;
}

/* The GIL's holder may have ended by now, so each stack tells which thread an id of the process stands for.
 */
static void remember_thread(struct python_interpreter *interpreter, const struct bs_user_stack *taken)
{
    struct bs_python_known_thread *known =
        bs_python_process_thread(&interpreter->process, interpreter->stack->thread);
    if (!known)
        return;
    known->is_identified = true;
    known->tid = taken->tid;
    memcpy(known->comm, taken->comm, sizeof(known->comm));
}

static void name_gil(struct python_interpreter *interpreter, struct bs_walk *walk)
{
    const struct python_stack *stack = interpreter->stack;
    if (!stack->gil || walk->stack->futex - stack->gil >= PYTHON_GIL_BYTES)
        return;
    walk->lock->kind = "GIL";
    if (!stack->holder || stack->holder == stack->thread)
        return;
    struct bs_python_known_thread *holder = bs_python_process_thread(&interpreter->process, stack->holder);
    if (!holder)
        return;
    if (!holder->is_identified)
        bs_python_request_thread(&walk->spaces->requests, interpreter->process.pid, holder);
    walk->lock->holder = holder->tid;
    memcpy(walk->lock->holder_comm, holder->comm, sizeof(holder->comm));
}

/*
 * BPF may not know of the program yet, or any more. And the first stack corrects an entry that was made for
 * the program before it, just as that made an exec.
 */
static void announce_if_due(struct python_interpreter *interpreter, struct bs_walk *walk,
                            bool has_sent_frames)
{
    struct bs_address_spaces *spaces = walk->spaces;
    pid_t pid = walk->space->pid;
    if (interpreter->announces_from && (has_sent_frames || walk->stack->time < interpreter->announces_from))
        return;
    if (walk->space == bs_address_spaces_at(spaces, pid, UINT64_MAX))
        bs_python_programs_announce(spaces->python, &spaces->requests, pid, &interpreter->process.program);
    interpreter->announces_from = bs_kernel_now() + ANNOUNCING_PAUSE_NS;
}

static void begin(void *state, struct bs_walk *walk)
{
    struct python_interpreter *interpreter = state;
    take_functions(&walk->spaces->python->functions, walk->stack);
    interpreter->stack = sent_stack(walk->stack);
    interpreter->next = 0;
    bool is_sent = interpreter->stack != NULL;
    walk->result->lacks_python = !is_sent;
    if (walk->stack->may_be_asleep && (!is_sent || interpreter->stack->is_partial))
        read_sleeping_stack(interpreter, walk);
    announce_if_due(interpreter, walk, is_sent);
    if (interpreter->stack && walk->stack->comm)
        remember_thread(interpreter, walk->stack);
    if (interpreter->stack && walk->lock)
        name_gil(interpreter, walk);
}

static const struct bs_python_function *function_of(struct python_interpreter *interpreter,
                                                    struct bs_walk *walk, const struct python_frame *frame)
{
    struct bs_python_functions *functions = &walk->spaces->python->functions;
    const struct bs_python_function *function = bs_python_functions_find(functions, frame->id);
    if (function && (function->was_read || (function->name && !function->has_more_lines)))
        return function;
    uint64_t now = bs_kernel_now();
    if (interpreter->lines_paid_at > now + (uint64_t)LINES_BURST_BYTES * NS_PER_LINES_BYTE)
        return function;
    bs_python_request_function(&walk->spaces->requests, &interpreter->process, walk->stack->tid, frame,
                               functions);
    function = bs_python_functions_find(functions, frame->id);
    if (function)
        interpreter->lines_paid_at =
            MAX(interpreter->lines_paid_at, now) + (uint64_t)function->lines_size * NS_PER_LINES_BYTE;
    return function;
}

/* With the address 0, no native frame has the same. 0 if a number is too large for its part. */
static uint64_t origin_of(const struct bs_python_function *function, uint32_t line,
                          const struct bs_region *region)
{
    enum {
        SERIAL_BITS = 22,
        LINE_BITS = 16
    };
    if (function->serial >> SERIAL_BITS || line >> LINE_BITS || region->serial >> SERIAL_BITS)
        return 0;
    return (region->serial << SERIAL_BITS | function->serial) << LINE_BITS | line;
}

/* They have no address: the interpreter's would multiply each line by the instructions that run it. */
static void add_calls(struct python_interpreter *interpreter, struct bs_walk *walk,
                      const struct bs_region *region, uint32_t first, uint32_t end)
{
    const struct bs_place place = {.region = region};
    for (const struct python_frame *call = &interpreter->stack->frames[first]; first < end; first++, call++) {
        const struct bs_python_function *function = function_of(interpreter, walk, call);
        bool is_known = function && function->name;
        if (is_known && function->is_hidden)
            continue;
        struct bs_frame *frame = bs_walk_add_frame(walk, &place, is_known ? function->name : "[unknown]");
        if (!frame || !is_known)
            continue;
        frame->file = function->file;
        frame->line = bs_python_function_line(function, call->position);
        frame->origin = origin_of(function, frame->line, region);
    }
    interpreter->next = end + 1;
}

/* The end of the calls that begin at `first`: an entry with a stack address, or else `count`. */
static uint32_t end_of_calls(const struct python_stack *stack, uint32_t first)
{
    while (first < stack->count && stack->frames[first].id)
        first++;
    return first;
}

/* A stripped interpreter has no name for the cold part of its evaluator. */
static bool may_be_evaluator(const struct python_interpreter *interpreter, const struct bs_place *place)
{
    return place->region && place->region->start == interpreter->code && place->code.rule &&
           (!place->code.name || !strncmp(place->code.name, EVALUATOR, strlen(EVALUATOR)));
}

/* 0 where the copy of the stack has ended, and the walk can only follow the kernel's chain of frame pointers.
 */
static uint64_t size_of_frame(struct bs_walk *walk, const struct bs_place *place)
{
    struct bs_registers caller = walk->registers;
    if (caller.values[BS_REGISTER_PC] - place->address > 1 ||
        bs_step_by_rule(place->code.rule, walk->memory, &caller) != BS_STEPPED)
        return 0;
    return caller.values[BS_REGISTER_SP] - walk->registers.values[BS_REGISTER_SP];
}

/* Unlike a function, a cold part begins with a frame already set up. */
static bool is_in_cold_part(const struct bs_place *place)
{
    const struct bs_region *region = place->region;
    if (!place->code.place_in_function)
        return false;
    uint64_t start = place->address - (place->code.place_in_function - 1);
    const struct bs_rule *rule = bs_module_code(region->module, start - region->start + region->offset).rule;
    return rule && (rule->cfa.number != BS_REGISTER_SP || rule->cfa.operand > (int32_t)sizeof(uint64_t));
}

static bool add_frames(void *state, struct bs_walk *walk, const struct bs_place *place)
{
    struct python_interpreter *interpreter = state;
    const struct python_stack *stack = interpreter->stack;
    if (!stack || interpreter->next >= stack->count || !may_be_evaluator(interpreter, place))
        return false;
    uint64_t bottom = walk->registers.values[BS_REGISTER_SP], size = size_of_frame(walk, place);
    /* Without its size, an evaluator has the next calls on this stack. */
    if (!size && place->code.name)
        size = LARGEST_STACK;
    for (uint32_t first = interpreter->next, end; first < stack->count; first = end + 1) {
        end = end_of_calls(stack, first);
        /*
         * Calls that did not all fit have no address, and fill the stack. If a cold part is another
         * function's, only the native frames up to the evaluator are lost.
         */
        bool is_here = end < stack->count ? stack->frames[end].address - bottom < size
                                          : first == interpreter->next && !stack->is_partial &&
                                                (place->code.name || is_in_cold_part(place));
        if (is_here) {
            add_calls(interpreter, walk, place->region, first, end);
            walk->result->is_full |= end == stack->count;
            return end > first;
        }
    }
    return false;
}

/* Python's frames go on where the native ones were cut short. */
static void add_lost_frames(void *state, struct bs_walk *walk)
{
    struct python_interpreter *interpreter = state;
    const struct python_stack *stack = interpreter->stack;
    const struct bs_region *region =
        bs_address_space_region(walk->space, interpreter->code, walk->stack->time);
    for (uint32_t first = interpreter->next, end; region && stack && first < stack->count; first = end + 1) {
        end = end_of_calls(stack, first);
        if (end == stack->count ||
            stack->frames[end].address - walk->registers.values[BS_REGISTER_SP] < LARGEST_STACK)
            add_calls(interpreter, walk, region, first, end);
    }
}

const struct bs_runtime bs_python_runtime = {
    .open = open_interpreter,
    .close = close_interpreter,
    .begin = begin,
    .add_frames = add_frames,
    .add_lost_frames = add_lost_frames,
};
