/*
 * What is known so far while we work out why a thread is blocked. The steps are global functions, and their
 * loops use bpf_loop, so that the verifier goes through each only once. Calls can nest eight deep.
 */
#ifndef BS_BPF_BLOCKED_INQUIRY_H
#define BS_BPF_BLOCKED_INQUIRY_H

#include "kernel_waits.h"
#include "offcpu_totals.h"
#include "open_files.h"

enum {
    USER_PARTS = 2,
    USER_PART_BYTES = 112,
    STACK_WORDS = 384,
    IDR_LEVELS = 4,
    IDR_SLOTS = 64,
    IDR_NODE = 2,
};

/* Memory of the process that the system call's arguments point to. What could not be read is zero. */
struct user_part {
    __u64 address, size;
    union {
        __u64 longs[USER_PART_BYTES / sizeof(__u64)];
        __u32 words[USER_PART_BYTES / sizeof(__u32)];
    };
};

struct inquiry {
    struct offcpu_cause cause;
    struct offcpu_subject subject;

    struct task_struct *task;
    void *registers;
    __u32 number, call; /* of the system call, and its offcpu_call */
    __u64 arguments[3];
    bool is_32_bit;
    __u32 state, flags; /* the kernel's, of the task */
    __u32 bucket;
    struct user_part user[USER_PARTS];

    void *cursor, *end, *found; /* of the list that is being searched */
    struct file *file;
    __u32 count;
    void *items[2 * OFFCPU_POLLED];
    struct path_walk walk;
    __u64 stack[STACK_WORDS]; /* the outermost part of the thread's kernel stack */
};

/* Before Linux 6.8, a global function is verified even if nothing calls it. */
#define RETURN_UNLESS_ASKED(inquiry)                                                                         \
    if (!settings.causes || !(inquiry))                                                                      \
    return 0

static __always_inline struct task_struct___waiting *waiting(struct task_struct *task)
{
    return (void *)task;
}

/* Calls `step` up to `most` times, until it returns true. */
#define repeat(most, step, inquiry)                                                                          \
    ({                                                                                                       \
        struct inquiry *on_stack = (inquiry);                                                                \
        bpf_loop(most, step, &on_stack, 0);                                                                  \
    })

/* Does nothing for a task that our PID namespace does not see, or for a pointer that is no task's. */
__noinline int name_holder(struct offcpu_holder *holder, __u64 address)
{
    RETURN_UNLESS_ASKED(holder);
    struct task_struct *task = (void *)address;
    holder->tid = task ? thread_id_in(task, view) : 0;
    holder->pid = holder->tid ? process_id(task) : 0;
    if (holder->pid)
        BPF_CORE_READ_INTO(&holder->comm, task, comm);
    return 0;
}

static __always_inline void name_process(struct offcpu_holder *holder, struct task_struct *task)
{
    name_holder(holder, task ? (__u64)BPF_CORE_READ(task, group_leader) : 0);
    holder->tid = 0;
}

static __always_inline struct task_struct *task_of_pid(struct pid *pid)
{
    void *link = pid ? pointer_at(MEMBER(pid, tasks)) : NULL;
    return link ? (void *)CONTAINER(link, struct task_struct___waiting, pid_links) : NULL;
}

/* Sets `found` to the task with that id in the namespace at that level above or at the thread's, or to NULL.
 */
__noinline int find_task(struct inquiry *inquiry, __u32 id, __u32 level)
{
    RETURN_UNLESS_ASKED(inquiry);
    struct task_struct *task = inquiry->task;
    struct upid *upid = upid_at(BPF_CORE_READ(task, thread_pid), level);
    struct pid_namespace *namespace = BPF_CORE_READ(upid, ns);
    inquiry->found = NULL;
    if (!bpf_core_field_exists(namespace->idr.idr_rt.xa_head))
        return 0;
    __u64 entry = (__u64)BPF_CORE_READ(namespace, idr.idr_rt.xa_head);
    for (int i = 0; i < IDR_LEVELS && entry & IDR_NODE; i++) {
        struct xa_node *node = (void *)(entry - IDR_NODE);
        __u64 slot = (id >> BPF_CORE_READ(node, shift)) % IDR_SLOTS;
        entry = (__u64)pointer_at(MEMBER(node, slots) + slot * sizeof(void *));
    }
    upid = upid_at((void *)entry, level);
    if (entry && BPF_CORE_READ(upid, nr) == id)
        inquiry->found = task_of_pid((void *)entry);
    return 0;
}

/* By the id that the waiting thread knows it by. */
static __always_inline struct task_struct *task_with_id(struct inquiry *inquiry, __u32 id)
{
    struct task_struct *task = inquiry->task;
    find_task(inquiry, id, BPF_CORE_READ(task, thread_pid, level));
    return inquiry->found;
}

#endif
