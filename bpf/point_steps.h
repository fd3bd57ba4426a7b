/* Evaluates a session's expressions, which are a table of steps. Each step gives a call one value. */
#ifndef BS_BPF_POINT_STEPS_H
#define BS_BPF_POINT_STEPS_H

#include "point_threads.h"

static __always_inline __u64 resized(__u64 value, __u32 size, bool is_signed)
{
    __u32 unused = (64 - size * 8) % 64;
    return is_signed ? (__u64)((__s64)(value << unused) >> unused) : value << unused >> unused;
}

static __always_inline __u64 context_word(const struct point_thread *thread, __u32 offset, __u32 size)
{
    __u64 word = 0;
    bpf_probe_read_kernel(&word, at_most(size, sizeof(word)), (void *)thread->context + offset);
    return word;
}

/* These functions return false where the value is unknown. */
static __noinline bool read_number(const struct point_thread *thread, const struct point_argument *argument,
                                   __u64 *value)
{
    __u64 word = argument->value, size = argument->size;
    if (argument->from == FROM_CONTEXT) {
        word = context_word(thread, argument->offset, size);
    } else if (argument->from == FROM_MEMORY) {
        __u64 address = word + context_word(thread, argument->offset, sizeof(word)) +
                        context_word(thread, argument->index, sizeof(word)) * argument->scale;
        if (read_memory(&word, at_most(size, sizeof(word)), address))
            return false;
    } else if (argument->from != FROM_CONSTANT) {
        return false;
    }
    *value = resized(word, size, argument->is_signed);
    return true;
}

static __noinline bool read_text_field(const struct point_thread *thread,
                                       const struct point_argument *argument, struct point_text *text)
{
    __u64 offset = argument->offset, length = argument->value;
    if (argument->from == FROM_DYNAMIC_TEXT || argument->from == FROM_RELATIVE_TEXT) {
        __u32 location = context_word(thread, offset, sizeof(location));
        offset = (__u16)location + (argument->from == FROM_RELATIVE_TEXT ? offset + sizeof(location) : 0);
        length = location >> 16;
    } else if (argument->from != FROM_INLINE_TEXT) {
        return false;
    }
    return read_text(text, thread->context + offset, length < LONGEST_TEXT ? length : LONGEST_TEXT);
}

static __always_inline __u64 magnitude(__u64 value)
{
    return (__s64)value < 0 ? -value : value;
}

/* Older kernels have no instructions for signed division. */
static __always_inline __u64 calculate(__u32 op, __u64 a, __u64 b)
{
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
        return b ? a / b : 0;
    case OP_MOD:
        return b ? a % b : 0;
    case OP_SDIV:
        return b ? magnitude(a) / magnitude(b) * ((__s64)(a ^ b) < 0 ? -1 : 1) : 0;
    case OP_SMOD:
        return b ? magnitude(a) % magnitude(b) * ((__s64)a < 0 ? -1 : 1) : 0;
    case OP_BAND:
        return a & b;
    case OP_BOR:
        return a | b;
    case OP_BXOR:
        return a ^ b;
    case OP_SHL:
        return b < 64 ? a << b : 0;
    case OP_SHR:
        return b < 64 ? a >> b : 0;
    case OP_SAR:
        return (__s64)a >> (b < 64 ? b : 63);
    case OP_EQ:
        return a == b;
    case OP_NE:
        return a != b;
    case OP_LT:
        return a < b;
    case OP_LE:
        return a <= b;
    case OP_SLT:
        return (__s64)a < (__s64)b;
    case OP_SLE:
        return (__s64)a <= (__s64)b;
    case OP_AND:
        return a && b;
    case OP_OR:
        return a || b;
    default:
        return (__s64)a > (__s64)b ? a : b;
    }
}

static __always_inline bool is_known(const struct point_call *call, __u32 step)
{
    return step == POINT_NONE || !(call->unknown >> step & 1);
}

/* An unknown value is 0. */
static __always_inline __u64 value_of(const struct point_call *call, __u32 step)
{
    return step < POINT_MAX_STEPS ? call->values[step] : 0;
}

/* After an exec, the addresses that a call began with mean nothing. */
static __always_inline bool has_lost_memory(const struct point_call *call,
                                            const volatile struct point_step *step)
{
    return !step->at_end && call->memory != current_memory();
}

/* The kernel gives the new program a copy of its path, right after the environment. */
static __always_inline bool read_executed_path(struct point_text *text, const struct point_site *site,
                                               const volatile struct point_step *step)
{
    __u64 input = step->a;
    if (input >= POINT_MAX_STEPS)
        return false;
    const volatile struct point_step *address = &settings.steps[input];
    __u64 argument = address->constant;
    return address->op == OP_ARGUMENT && argument < POINT_MAX_ARGUMENTS &&
           site->arguments[argument].from == FROM_EXECUTED_PATH &&
           read_text(text, bpf_get_current_task_btf()->mm->env_end, step->constant);
}

static __noinline bool take_text_step(struct point_thread *thread, struct point_call *call,
                                      const struct point_site *site, const volatile struct point_step *step)
{
    __u64 slot = step->text, constant = step->constant, a = value_of(call, step->a);
    if (slot >= POINT_MAX_TEXTS)
        return false;
    struct point_text *text = &call->texts[slot];
    switch (step->op) {
    case OP_ARGUMENT:
        return constant < POINT_MAX_ARGUMENTS && read_text_field(thread, &site->arguments[constant], text);
    case OP_COMM:
        clear_text(text);
        return bpf_get_current_comm(text, sizeof(((struct task_struct *)0)->comm)) == 0;
    case OP_CMDLINE:
        return read_command_line(text, &thread->walk);
    case OP_FILE:
        read_file_name(text, &thread->walk, a);
        return true;
    default:
        if (has_lost_memory(call, step))
            return read_executed_path(text, site, step);
        return read_text(text, a, constant);
    }
}

static __always_inline bool take_number_step(struct point_thread *thread, const struct point_call *call,
                                             const struct point_site *site,
                                             const volatile struct point_step *step, __u64 *value)
{
    __u64 constant = step->constant, a = value_of(call, step->a);
    switch (step->op) {
    case OP_CONSTANT:
        *value = constant;
        return true;
    case OP_ARGUMENT:
        return constant < POINT_MAX_ARGUMENTS && read_number(thread, &site->arguments[constant], value);
    case OP_PID:
        *value = process_id(bpf_get_current_task_btf());
        return true;
    case OP_TID:
        *value = thread_id_in(bpf_get_current_task_btf(), view);
        return true;
    case OP_UID:
        *value = (__u32)bpf_get_current_uid_gid();
        return true;
    case OP_CPU:
        *value = bpf_get_smp_processor_id();
        return true;
    case OP_CGROUP:
        *value = cgroup_id(cgroup_of(bpf_get_current_task_btf(), targets.unified));
        return true;
    case OP_TARGET_CGROUP:
        *value = target_cgroup_of(bpf_get_current_task_btf());
        return true;
    case OP_DURATION:
        *value = (__s64)thread->costs[0] > 0 ? thread->costs[0] : 0;
        return true;
    case OP_LOAD:
        return constant <= sizeof(*value) && !has_lost_memory(call, step) &&
               read_memory(value, constant, a) == 0;
    case OP_TO_SIGNED:
    case OP_TO_UNSIGNED:
        *value = resized(a, constant, step->op == OP_TO_SIGNED);
        return true;
    default:
        *value = calculate(step->op, a, value_of(call, step->b));
        return true;
    }
}

/* One side of && or || can decide it, whatever the other is. */
static __always_inline bool has_inputs(const struct point_call *call, const volatile struct point_step *step)
{
    __u32 a = step->a, b = step->b;
    if (is_known(call, a) && is_known(call, b))
        return true;
    if (step->op == OP_AND)
        return (is_known(call, a) && !value_of(call, a)) || (is_known(call, b) && !value_of(call, b));
    return step->op == OP_OR && (value_of(call, a) || value_of(call, b));
}

/* The call's results are in map memory, so that the verifier's paths meet again after each step. */
static __noinline void take_step(struct point_thread *thread, struct point_call *call,
                                 const struct point_site *site, __u64 index)
{
    if (index >= POINT_MAX_STEPS)
        return;
    const volatile struct point_step *step = &settings.steps[index];
    __u64 slot = step->text;
    if (!has_inputs(call, step))
        return;
    if (slot < POINT_MAX_TEXTS) {
        if (!take_text_step(thread, call, site, step))
            return;
        call->values[index] = point_text_hash(&call->texts[slot]);
    } else if (!take_number_step(thread, call, site, step, &call->values[index])) {
        return;
    }
    call->unknown &= ~(1ULL << index);
}

static __always_inline bool is_filtered_out(const struct point_call *call)
{
    __u32 where = settings.where;
    return where != POINT_NONE && is_known(call, where) && !value_of(call, where) && !call->is_trial;
}

/* Unrolled, since the verifier merges its paths far less often inside a loop. */
#define FOR_EACH_STEP(index) _Pragma("unroll") for (__u32 index = 0; index < POINT_MAX_STEPS; index++)

/* Returns false as soon as `where` does. */
static __noinline bool begin_step(struct point_thread *thread, const struct point_site *site, __u64 index)
{
    if (index >= POINT_MAX_STEPS)
        return false;
    thread->call.values[index] = 0;
    if (!settings.steps[index].at_end)
        take_step(thread, &thread->call, site, index);
    return index != settings.where || !is_filtered_out(&thread->call);
}

static __noinline bool evaluate_at_beginning(struct point_thread *thread, const struct point_site *site)
{
    __u32 count = settings.step_count;
    thread->call.unknown = (1ULL << count) - 1;
    FOR_EACH_STEP(index)
    {
        barrier_var(count);
        if (index < count && !begin_step(thread, site, index))
            return false;
    }
    return true;
}

/*
 * A program cannot wait for a page, but the call itself has usually brought it in by its end. So memory that
 * could not be read at the beginning is tried again.
 */
static __noinline void end_step(struct point_thread *thread, struct point_call *call,
                                const struct point_site *site, __u64 index)
{
    if (index >= POINT_MAX_STEPS)
        return;
    const volatile struct point_step *step = &settings.steps[index];
    if (step->at_end || (step->can_retry && !is_known(call, index)))
        take_step(thread, call, site, index);
}

static __noinline void evaluate_at_end(struct point_thread *thread, struct point_call *call,
                                       const struct point_site *site)
{
    __u32 count = settings.step_count;
    FOR_EACH_STEP(index)
    {
        barrier_var(count);
        if (index < count)
            end_step(thread, call, site, index);
    }
}

#endif
