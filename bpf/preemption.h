/*
 * From Linux 7.0 a program on a tracepoint can be preempted, unless the kernel's own code has ruled that out,
 * as the scheduler's has. Until the program goes on, the kernel skips it for the CPU's other tasks.
 *
 * Disabling preemption keeps a change in one piece. It does not prevent skips, since the preemption then
 * comes just before the program returns. So whatever must not be missed has a second chance, in the scheduler
 * or in a twin of the program.
 */
#ifndef BS_BPF_PREEMPTION_H
#define BS_BPF_PREEMPTION_H

/*
 * The host replaces the instructions that load these numbers with calls of the kernel's functions. Declaring
 * those would not do: where they are missing, libbpf 1.1 needs CAP_SYS_ADMIN, and Linux 5.15 refuses the
 * call.
 */
enum preemption_placeholder {
    PLACEHOLDER_DISABLE = 0x70726500,
    PLACEHOLDER_ENABLE
};

#ifdef __bpf__
#include "kernel.h"

#define PLACEHOLDER(number)                                                                                  \
    asm volatile("r0 = %0" : : "i"(number) : "r0", "r1", "r2", "r3", "r4", "r5", "memory")

/* Only for a program's main function, where the host looks for them. */
#define disable_preemption() PLACEHOLDER(PLACEHOLDER_DISABLE)
#define enable_preemption() PLACEHOLDER(PLACEHOLDER_ENABLE)

/* Whether a task has been through an exec, and is past the tracepoints of that. */
static __always_inline bool has_finished_exec(struct task_struct *task)
{
    const __u32 forked_without_exec = 0x40;
    return !(BPF_CORE_READ(task, flags) & forked_without_exec) &&
           !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}
#endif

#endif
