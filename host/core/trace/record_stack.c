#include "core/trace/record_stack.h"

#include <string.h>
#include <sys/param.h>

_Static_assert((int)BS_PT_REGS_WORDS <= (int)POINT_REGISTER_WORDS, "a record holds the registers");

/* The call of an fentry program's trampoline lies within so many bytes of its function's start. */
enum {
    FENTRY_BYTES = 16
};

static uint32_t extend(struct bs_stack_table *table, uint32_t caller, const struct bs_frame *frames,
                       size_t count)
{
    return caller == table->marks[BS_MARK_LOST] ? caller
                                                : bs_stack_table_extend(table, caller, frames, count);
}

static bool is_of_tracing(const struct bs_frame *frame)
{
    static const char *const prefixes[] = {"bpf_prog_",   "bpf_trampoline_", "bpf_get_stack",
                                           "perf_trace_", "do_perf_trace_",  "__traceiter_"};
    for (size_t i = 0; frame->name && i < BS_LENGTH(prefixes); i++)
        if (strncmp(frame->name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return frame->kind == BS_FRAME_BPF;
}

static int add_kernel_frames(struct bs_kernel_symbolizer *symbolizer, struct bs_stack_table *table,
                             const struct point_stack *taken, uint64_t time, uint32_t *stack,
                             struct bs_error *error)
{
    struct bs_kernel_stack raw = {(const uint64_t *)taken->kernel, taken->kernel_depth, time,
                                  .interrupted = true};
    struct bs_kernel_frames frames;
    if (bs_kernel_symbolizer_walk(symbolizer, &raw, &frames, error) < 0)
        return -1;
    for (; frames.count && is_of_tracing(frames.items); frames.count--)
        frames.items++;
    *stack = extend(table, *stack, frames.items, frames.count);

    /* Some kernels unwind from an fentry program straight to the caller of its function. */
    if (!taken->function || (frames.count && frames.items->address - taken->function < FENTRY_BYTES))
        return 0;
    raw.addresses = (const uint64_t *)&taken->function;
    raw.count = 1;
    if (bs_kernel_symbolizer_walk(symbolizer, &raw, &frames, error) < 0)
        return -1;
    *stack = extend(table, *stack, frames.items, frames.count);
    return 0;
}

/* The top of the stack goes over the copy, which may have been made at the end of the call. */
static void restore_top(struct bs_user_stack *stack, const struct point_stack *taken, char *copy, size_t size)
{
    size_t skipped = stack->registers.values[BS_REGISTER_SP] % POINT_STACK_CHUNK;
    size_t top = taken->has_top ? sizeof(taken->top) : 0;
    if (size < skipped + top) {
        stack->bytes = taken->top;
        stack->size = top;
        return;
    }
    stack->bytes = memcpy(copy + skipped, taken->top, top);
    stack->size = size - skipped;
}

int bs_record_stack(const struct bs_symbolizers *symbolizers, struct bs_stack_table *table,
                    struct bs_held_parts *parts, struct point_event *record, size_t size, uint32_t *stack,
                    struct bs_error *error)
{
    char *bytes = (char *)record;
    size_t used = roundup(record->size, sizeof(uint64_t));
    const struct point_stack *taken = (const struct point_stack *)(bytes + used);
    used += offsetof(struct point_stack, kernel);
    if (used > size || (used += taken->kernel_depth * sizeof(uint64_t)) > size)
        return bs_fail(error, BS_BAD_DATA, "a record has no stack");

    struct bs_user_frames user = {0};
    if (taken->has_registers && record->pid) {
        struct bs_probed_return returns[POINT_MAX_RETURNS];
        struct bs_user_stack copy = {.pid = (pid_t)record->pid, .time = record->time, .returns = returns};
        for (; copy.return_count < MIN(taken->return_count, BS_LENGTH(returns)); copy.return_count++) {
            const struct point_return *probed = &taken->returns[copy.return_count];
            returns[copy.return_count] = (struct bs_probed_return){probed->stack_pointer, probed->address};
        }
        bs_registers_from_pt_regs(&copy.registers, (const uint64_t *)taken->registers);
        copy.tid = (pid_t)record->tid;
        copy.may_be_asleep = record->is_under_way;
        restore_top(&copy, taken, bytes + used, size - used);
        bs_held_parts_take(parts, record->tid, record->time, &copy);
        int result = record->is_under_way ? bs_symbolizer_unwind_asleep(symbolizers->user, &copy,
                                                                        (pid_t)record->tid, &user, error)
                                          : bs_symbolizer_unwind(symbolizers->user, &copy, &user, error);
        if (result < 0)
            return -1;
    }
    *stack = bs_stack_table_extend(table, 0, user.items, user.count);
    return add_kernel_frames(symbolizers->kernel, table, taken, record->time, stack, error);
}
