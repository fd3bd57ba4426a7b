/* Takes the stack of a traced call, and copies it into a record of the ring. */
#ifndef BS_BPF_POINT_STACKS_H
#define BS_BPF_POINT_STACKS_H

#include "point_hit.h"
#include "point_records.h"
#include "stack_pages.h"

static __always_inline void take_returns(struct point_stack *stack, struct task_struct *task)
{
    if (!bpf_core_field_exists(task->utask))
        return;
    struct return_instance *instance = BPF_CORE_READ(task, utask, return_instances);
    for (int i = 0; i < POINT_MAX_RETURNS && instance; i++) {
        BPF_CORE_READ_INTO(&stack->returns[i].stack_pointer, instance, stack);
        BPF_CORE_READ_INTO(&stack->returns[i].address, instance, orig_ret_vaddr);
        stack->return_count++;
        instance = BPF_CORE_READ(instance, next);
    }
}

static __noinline void take_stack(struct point_stack *stack, const struct hit *hit,
                                  const struct point_site *site)
{
    stack->function = hit->function;
    stack->return_count = 0;
    stack->has_registers = stack->has_top = false;
    long bytes =
        site->is_in_kernel ? bpf_get_stack(hit->program_context, stack->kernel, sizeof(stack->kernel), 0) : 0;
    stack->kernel_depth = bytes > 0 ? bytes / sizeof(__u64) : 0;
    struct task_struct *task = bpf_get_current_task_btf();
    if (!has_user_side(task))
        return;
    __u64 bottom = copy_user_registers(stack->registers, POINT_REGISTER_WORDS, task);
    stack->has_registers = true;
    stack->has_top = bpf_probe_read_user(stack->top, sizeof(stack->top), (void *)bottom) == 0;
    take_returns(stack, task);
}

static __always_inline __u64 bottom_of(const struct point_stack *stack)
{
    __u64 bottom = 0;
    bpf_probe_read_kernel(&bottom, sizeof(bottom),
                          (void *)stack->registers + bpf_core_field_offset(struct pt_regs, sp));
    return bottom;
}

/* A record's size is fixed before it is filled, so this finds the top of the stack first. */
static __always_inline __u64 readable_bytes(__u64 start)
{
    __u64 first_frame = bpf_get_current_task_btf()->mm->start_stack, end = start + POINT_STACK_BYTES;
    if (start <= first_frame && first_frame < end)
        return (first_frame - start) / POINT_STACK_CHUNK * POINT_STACK_CHUNK + POINT_STACK_CHUNK;
    __u64 address = start;
    for (int page = 0; page <= POINT_STACK_BYTES / PAGE_BYTES && address < end; page++) {
        char byte;
        if (bpf_probe_read_user(&byte, 1, (void *)address))
            return address - start;
        address += PAGE_BYTES - address % PAGE_BYTES;
    }
    return POINT_STACK_BYTES;
}

/*
 * The copy is too large for a thread's storage, and a CPU's is not safe from preemption. So it goes straight
 * into the ring, in pieces of a size that the verifier knows.
 */
static __always_inline void copy_stack(struct bpf_dynptr *record, __u32 offset, __u64 start)
{
    for (int done = 0; done < POINT_STACK_BYTES; done += POINT_STACK_CHUNK) {
        void *chunk = bpf_dynptr_data(record, offset + done, POINT_STACK_CHUNK);
        if (!chunk)
            return;
        bpf_probe_read_user(chunk, POINT_STACK_CHUNK, (void *)start + done);
    }
}

#endif
