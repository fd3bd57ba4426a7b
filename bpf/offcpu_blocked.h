/*
 * Works out why a thread is blocked, for a record that carries its stack. The thread's saved registers still
 * hold its system call and the arguments, so nothing has to be noted beforehand. docs/causes.md explains the
 * method.
 */
#ifndef BS_BPF_OFFCPU_BLOCKED_H
#define BS_BPF_OFFCPU_BLOCKED_H

#include "blocked_children.h"
#include "blocked_file_locks.h"
#include "blocked_futexes.h"
#include "blocked_in_kernel.h"
#include "blocked_polls.h"

enum {
    TASK_STOPPED = 0x4,
    TASK_TRACED = 0x8,
    TASK_FROZEN = 0x8000,
    JOBCTL_TRAP_FREEZE = 1 << 23,
    PF_FROZEN = 0x10000, /* before Linux 6.1 */
};

/* How the program that asks can read the thread's memory. */
enum user_access {
    ACCESS_NONE,
    ACCESS_CURRENT,
    ACCESS_REMOTE, /* it may sleep */
};

/*
 * The inquiry borrows the room of the user stack, which is copied afterwards. This has no branches, since the
 * verifier goes through it on every path that leads here.
 */
static __always_inline struct inquiry *begin_inquiry(struct offcpu_record *record, struct task_struct *task)
{
    _Static_assert(sizeof(struct inquiry) <= sizeof(record->stack), "an inquiry fits");
    struct inquiry *inquiry = (void *)record->stack;
    struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
#ifdef __TARGET_ARCH_arm64
    inquiry->number = registers->syscallno;
    inquiry->arguments[0] = registers->orig_x0;
    inquiry->arguments[1] = registers->regs[1];
    inquiry->arguments[2] = registers->regs[2];
#else
    inquiry->number = registers->orig_ax;
    inquiry->arguments[0] = registers->di;
    inquiry->arguments[1] = registers->si;
    inquiry->arguments[2] = registers->dx;
#endif
    inquiry->task = task;
    inquiry->registers = registers;
    inquiry->state = task->__state;
    inquiry->flags = task->flags;
    inquiry->bucket = record->bucket;
    inquiry->is_32_bit = is_in_32_bit_call(task, registers);
    return inquiry;
}

static __always_inline bool is_kernel_thread(const struct inquiry *inquiry)
{
    return inquiry->flags & (PF_KTHREAD | PF_IO_WORKER);
}

static __always_inline bool is_uninterruptible(const struct inquiry *inquiry)
{
    return inquiry->bucket < BUCKET_SLEEPING;
}

static __always_inline void identify_call(struct inquiry *inquiry)
{
    inquiry->call = CALL_OTHER;
    if ((__s32)inquiry->number < 0 || is_kernel_thread(inquiry))
        inquiry->number = OFFCPU_NO_CALL;
    else if (inquiry->number >= OFFCPU_SYSTEM_CALLS || inquiry->is_32_bit)
        inquiry->number = OFFCPU_32_BIT_CALL;
    else
        inquiry->call = settings.calls[at_most(inquiry->number, OFFCPU_SYSTEM_CALLS - 1)];
}

/* After a stop, a wait with a timeout goes on as restart_syscall, with its old arguments. */
static __always_inline __u32 restarted_call(struct inquiry *inquiry)
{
    struct task_struct___waiting *task = waiting(inquiry->task);
    if ((__u64)BPF_CORE_READ(task, restart_block.futex.uaddr) != inquiry->arguments[0] ||
        inquiry->arguments[0] < SMALLEST_PAGE)
        return CALL_SLEEP;
    return BPF_CORE_READ(task, restart_block.futex.val) == (__u32)inquiry->arguments[2] ? CALL_FUTEX
                                                                                        : CALL_POLL;
}

static __always_inline void want(struct user_part *part, __u64 address, __u64 size)
{
    __builtin_memset(part->longs, 0, sizeof(part->longs));
    part->address = address;
    part->size = address ? size : 0;
}

/* Says in `user` which of the process's memory describe_blocked needs. */
__noinline int plan_user_reads(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    const __u64 *arguments = inquiry->arguments;
    struct user_part *user = inquiry->user;
    user[0].size = user[1].size = 0;
    identify_call(inquiry);
    if (inquiry->call == CALL_RESTART)
        inquiry->call = restarted_call(inquiry);
    if (inquiry->call == CALL_FUTEX) {
        want(&user[0], arguments[0], sizeof(struct glibc_mutex));
        if ((__u32)arguments[2] == RWLOCK_AWAITED)
            want(&user[1], arguments[0] - BEFORE_FUTEX, sizeof(struct glibc_rwlock) + sizeof(__u32));
    } else if (inquiry->call == CALL_POLL && (__u32)arguments[1] <= OFFCPU_POLLED) {
        want(&user[0], arguments[0], (__u32)arguments[1] * sizeof(__u64));
    } else if (inquiry->call == CALL_SELECT && (__u32)arguments[0] <= SELECTED_WORDS * WORD_BITS) {
        __u64 size = ((__u32)arguments[0] + WORD_BITS - 1) / WORD_BITS * sizeof(__u64);
        want(&user[0], arguments[1], size);
        want(&user[1], arguments[2], size);
    } else if (inquiry->call == CALL_CONNECT) {
        want(&user[0], arguments[1], (__u32)arguments[2]);
    } else if (inquiry->call == CALL_FCNTL && is_locking(inquiry)) {
        want(&user[0], arguments[2], sizeof(struct lock_request));
    }
    return 0;
}

static __always_inline bool polls_nothing(const struct inquiry *inquiry)
{
    const __u64 *arguments = inquiry->arguments;
    return (inquiry->call == CALL_POLL && !(__u32)arguments[1]) ||
           (inquiry->call == CALL_SELECT && !(__u32)arguments[0]);
}

__noinline int describe_system_call(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    __u32 call = inquiry->call;
    inquiry->cause.kind = CAUSE_SYSTEM_CALL;
    if (call == CALL_SLEEP || polls_nothing(inquiry))
        inquiry->cause.kind = CAUSE_TIMER;
    else if (call == CALL_FUTEX)
        describe_futex(inquiry);
    else if (call == CALL_WAIT4 || call == CALL_WAITID)
        describe_child(inquiry);
    else if (call == CALL_EPOLL || call == CALL_POLL || call == CALL_SELECT)
        describe_poll(inquiry);
    else if (inquiry->file)
        describe_file(inquiry);
    else if (call != CALL_CLONE || !describe_vfork(inquiry))
        describe_lookup(inquiry);
    return is_locking(inquiry) ? describe_file_lock(inquiry) : 0;
}

/* A thread that is stopped or frozen has left its system call, though its registers still show it. */
__noinline int describe_halt(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    __u32 state = inquiry->state, flags = inquiry->flags;
    struct task_struct___waiting *task = waiting(inquiry->task);
    if (state & (TASK_STOPPED | TASK_TRACED)) {
        inquiry->cause.kind = CAUSE_STOPPED;
        name_holder(&inquiry->cause.holder, state & TASK_TRACED ? (__u64)BPF_CORE_READ(task, parent) : 0);
        return true;
    }
    /* Cgroup v1 and suspend set the first two. Cgroup v2 asks the thread, which then freezes itself. */
    if (!(state & TASK_FROZEN) && (flags & (PF_FROZEN | PF_KTHREAD)) != PF_FROZEN &&
        !(BPF_CORE_READ(task, jobctl) & JOBCTL_TRAP_FREEZE && BPF_CORE_READ_BITFIELD_PROBED(task, frozen)))
        return false;
    inquiry->cause.kind = CAUSE_FROZEN;
    return true;
}

__noinline int describe_blocked(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct task_struct___waiting *task = waiting(inquiry->task);
    struct offcpu_subject *subject = &inquiry->subject;
    inquiry->cause = (struct offcpu_cause){CAUSE_KERNEL, inquiry->number};
    subject->type = subject->descriptors = subject->other_end = 0;
    subject->text[0] = 0;
    if (describe_halt(inquiry))
        return 0;
    bool has_file = inquiry->call >= CALL_ON_FILE && inquiry->call <= CALL_FCNTL;
    inquiry->file = has_file ? open_file(inquiry->task, inquiry->arguments[0]) : NULL;
    bool awaits_disk = is_uninterruptible(inquiry) && BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
    if (is_uninterruptible(inquiry) && !awaits_disk && describe_kernel_lock(inquiry))
        return 0;
    if (inquiry->number != OFFCPU_NO_CALL)
        return describe_system_call(inquiry);
    if (awaits_disk)
        inquiry->cause.kind = CAUSE_DISK;
    if (!is_kernel_thread(inquiry))
        return describe_page_fault(inquiry, awaits_disk);
    if (!is_uninterruptible(inquiry))
        inquiry->cause.kind = CAUSE_IDLE;
    return 0;
}

static __always_inline void read_user_part(struct user_part *part, struct task_struct *task,
                                           enum user_access access)
{
    __u64 size = at_most(part->size, USER_PART_BYTES);
    const void *address = (void *)part->address;
    if (size && (access == ACCESS_NONE ||
                 (access == ACCESS_REMOTE ? bpf_copy_from_user_task(part->longs, size, address, task, 0)
                                          : bpf_probe_read_user(part->longs, size, address))))
        part->size = 0;
}

/* Call it before add_user_stack. */
static __always_inline void add_blocked_cause(struct offcpu_record *record, struct task_struct *task,
                                              enum user_access access)
{
    if (!settings.causes || record->bucket < BUCKET_UNINTERRUPTIBLE)
        return;
    struct inquiry *inquiry = begin_inquiry(record, task);
    plan_user_reads(inquiry);
    /* The record of a sampled wait's beginning had the memory, so it knew more. */
    if (access == ACCESS_NONE && record->sample_weight && (inquiry->user[0].size | inquiry->user[1].size))
        return;
    read_user_part(&inquiry->user[0], task, access);
    read_user_part(&inquiry->user[1], task, access);
    describe_blocked(inquiry);
    record->blocked = inquiry->cause;
    bpf_probe_read_kernel(&record->subject, sizeof(record->subject), &inquiry->subject);
}

/*
 * Gives the system call, in case no other record has the cause. A child is named again, since it has usually
 * run another program by now.
 */
__noinline int describe_ended(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    identify_call(inquiry);
    inquiry->cause = (struct offcpu_cause){CAUSE_SYSTEM_CALL, inquiry->number};
    if (inquiry->call == CALL_WAIT4 || inquiry->call == CALL_WAITID)
        describe_child(inquiry);
    else if (inquiry->number == OFFCPU_NO_CALL)
        inquiry->cause.kind =
            is_kernel_thread(inquiry) && !is_uninterruptible(inquiry) ? CAUSE_IDLE : CAUSE_KERNEL;
    return 0;
}

/* For the record that ends a wait. */
static __always_inline void add_last_blocked_cause(struct offcpu_record *record, struct task_struct *task)
{
    if (!settings.causes || record->bucket < BUCKET_UNINTERRUPTIBLE)
        return;
    struct inquiry *inquiry = begin_inquiry(record, task);
    describe_ended(inquiry);
    record->blocked = inquiry->cause;
}

#endif
