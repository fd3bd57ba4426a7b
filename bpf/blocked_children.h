/* Finds the child that a thread waits for. */
#ifndef BS_BPF_BLOCKED_CHILDREN_H
#define BS_BPF_BLOCKED_CHILDREN_H

#include "blocked_inquiry.h"

enum {
    P_PID = 1,
    P_PIDFD = 3,
    MAX_CHILDREN = 64,
};

static __always_inline struct task_struct *child_at(void *link)
{
    return (void *)CONTAINER(link, struct task_struct___waiting, sibling);
}

static long find_ended_child(__u32 index, struct inquiry **context)
{
    struct inquiry *inquiry = *context;
    inquiry->cursor = pointer_at(inquiry->cursor);
    if (inquiry->cursor == inquiry->end)
        return true;
    struct task_struct *child = child_at(inquiry->cursor);
    inquiry->found = BPF_CORE_READ(child, exit_state) ? child : NULL;
    return inquiry->found != NULL;
}

/* Among those that this thread has forked. */
static __always_inline struct task_struct *any_child(struct inquiry *inquiry)
{
    struct task_struct___waiting *task = waiting(inquiry->task);
    struct list_head *children = MEMBER(task, children);
    void *first = BPF_CORE_READ(children, next);
    if (first != children && first == BPF_CORE_READ(children, prev))
        return child_at(first);
    inquiry->cursor = inquiry->end = children;
    inquiry->found = NULL;
    repeat(MAX_CHILDREN, find_ended_child, inquiry);
    return inquiry->found;
}

static __always_inline struct task_struct *child_of_pidfd(struct inquiry *inquiry)
{
    struct file *file = open_file(inquiry->task, inquiry->arguments[1]);
    struct pid *pid = BPF_CORE_READ(file, private_data);
    return task_of_pid(pid ? pid : BPF_CORE_READ(file, f_inode, i_private));
}

/* Of several children, it names one only at the end of the wait: the one that has exited. */
__noinline int describe_child(struct inquiry *inquiry)
{
    RETURN_UNLESS_ASKED(inquiry);
    __s32 first = inquiry->arguments[0], id = first;
    struct task_struct *child;
    if (inquiry->call == CALL_WAITID)
        id = first == P_PID ? inquiry->arguments[1] : 0;
    if (id > 0)
        child = task_with_id(inquiry, id);
    else
        child =
            inquiry->call == CALL_WAITID && first == P_PIDFD ? child_of_pidfd(inquiry) : any_child(inquiry);
    inquiry->cause = (struct offcpu_cause){CAUSE_CHILD, CHILD_ENDING};
    name_process(&inquiry->cause.holder, child);
    return 0;
}

static __always_inline bool describe_vfork(struct inquiry *inquiry)
{
    struct task_struct___waiting *task = waiting(inquiry->task), *newest;
    void *link = BPF_CORE_READ(task, children.prev);
    newest = waiting(child_at(link));
    void *done = link == MEMBER(task, children) ? NULL : BPF_CORE_READ(newest, vfork_done);
    if (!done)
        return false;
    inquiry->cause = (struct offcpu_cause){CAUSE_CHILD, CHILD_OF_VFORK};
    name_process(&inquiry->cause.holder, (void *)newest);
    return true;
}

#endif
