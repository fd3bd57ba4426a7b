/*
 * Lets the host walk only the threads of the target processes. The programs list a process when it becomes a
 * target. The host empties the list before each walk, and the walk lists again the processes that it finds.
 * So one that has gone drops out, and a new one with the same id cannot be dropped with it.
 */
#ifndef BS_BPF_OFFCPU_WALKS_H
#define BS_BPF_OFFCPU_WALKS_H

#include "offcpu_totals.h"

enum {
    LIST_ATTEMPTS = 8
};

struct offcpu_walks walks;

/* It takes no lock. What the caller wrote before is visible to the walk that follows. */
static __noinline void add_to_list(struct offcpu_process_list *list, __u32 pid)
{
    fence();
    for (__u32 i = 0; pid && i < LIST_ATTEMPTS; i++) {
        __u32 *slot = &list->pids[at_most((pid + i) % OFFCPU_LISTED, OFFCPU_LISTED - 1)];
        __u32 found = __sync_val_compare_and_swap(slot, 0, pid);
        if (!found || found == pid)
            return;
    }
    if (pid)
        list->is_incomplete = true;
}

static __always_inline void list_process(__u32 pid)
{
    if (targets.by_task || targets.by_cgroup)
        add_to_list(&walks.targets, pid);
}

static __always_inline bool lacks_new_labels(struct offcpu_totals *totals, struct task_struct *task)
{
    return (__u64)task->cgroups != totals->css_set || totals->renamed_at;
}

/* Threads outside the chosen cgroups have totals too, but a walk has nothing to do for them. */
static __always_inline void list_if_needed(struct offcpu_totals *totals, struct task_struct *task)
{
    if (totals->in_cgroup || totals->used || lacks_new_labels(totals, task))
        list_process(totals->thread.pid);
}

static __always_inline bool is_last_thread(struct task_struct *task)
{
    struct signal_struct *signal = BPF_CORE_READ(task, signal);
    return (void *)BPF_CORE_READ(task, thread_node.next) ==
           (void *)signal + bpf_core_field_offset(signal->thread_head);
}

/* Whether the host has given up waiting for this iterator. It must then change nothing. */
static __always_inline bool is_abandoned(struct bpf_iter__task *context)
{
    return context->meta->session_id < READ_ONCE(walks.iterator);
}

/* Every iterator but the one that adds the targets begins with this. Returns the task's totals, or NULL. */
static __always_inline struct offcpu_totals *visit(struct bpf_iter__task *context, struct task_struct *task)
{
    if (is_abandoned(context))
        return NULL;
    if (walks.iterator != context->meta->session_id)
        walks.iterator = context->meta->session_id;
    walks.visited++;
    if (walks.is_by_process)
        walks.has_more_threads = !is_last_thread(task);
    struct offcpu_totals *totals = totals_of(task);
    if (totals)
        list_if_needed(totals, task);
    return totals;
}

#endif
