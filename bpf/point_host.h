/*
 * Tells which hits are the host's own work. What it does about a hit would be a hit again, so those are left
 * out. Others only happen to come while it is on the CPU, and have to count like any.
 */
#ifndef BS_BPF_POINT_HOST_H
#define BS_BPF_POINT_HOST_H

#include "point_hit.h"
#include "point_threads.h"

/* The host's reader processes share its memory, and unlike a child of vfork have no signal for their exit. */
static __always_inline bool is_of_host(struct task_struct *task)
{
    return task->tgid == state.host || (task->exit_signal == 0 && (__u64)task->mm == state.host_memory);
}

static __always_inline int syscall_number(const struct pt_regs *registers)
{
#ifdef __TARGET_ARCH_arm64
    return registers->syscallno;
#else
    return registers->orig_ax;
#endif
}

/* A tracepoint's record begins with the address of its registers. */
static __always_inline __u64 stack_pointer_of(const struct hit *hit)
{
    if (hit->stack_pointer)
        return hit->stack_pointer;
    struct pt_regs *registers = NULL;
    bpf_probe_read_kernel(&registers, sizeof(void *), (void *)hit->context);
    return BPF_CORE_READ(registers, sp);
}

/* An interrupt either finds the thread outside any system call, or runs on a stack of its own. */
static __always_inline bool is_in_own_syscall(struct task_struct *task, const struct hit *hit)
{
    const struct pt_regs *top = (void *)bpf_task_pt_regs(task);
    if (syscall_number(top) < 0)
        return false;
    __u64 position = stack_pointer_of(hit);
    return !is_kernel_address(position) || (position >= (__u64)task->stack && position <= address_of(top));
}

static __always_inline bool is_work_of_host(struct task_struct *task, const struct point_site *site,
                                            const struct hit *hit)
{
    if (settings.measures_host || !is_of_host(task) || site->is_about_others)
        return false;
    return !site->is_in_kernel || is_in_own_syscall(task, hit);
}

#endif
