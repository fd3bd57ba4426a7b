/* What the programs that copy user stacks have in common. */
#ifndef BS_BPF_USER_STACKS_H
#define BS_BPF_USER_STACKS_H

#include "kernel.h"

enum {
    PAGE_BYTES = 4096,
    PF_IO_WORKER = 0x10,
    PF_KTHREAD = 0x200000,
};

static __always_inline bool has_user_side(struct task_struct *task)
{
    return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER));
}

/* Copies the start of the task's struct pt_regs, and returns its stack pointer. */
static __always_inline __u64 copy_user_registers(__u64 *into, __u64 most_words, struct task_struct *task)
{
    struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
    __u64 words = bpf_core_type_size(struct pt_regs) / sizeof(__u64);
    bpf_probe_read_kernel(into, (words < most_words ? words : most_words) * sizeof(__u64), registers);
    return registers->sp;
}

#endif
