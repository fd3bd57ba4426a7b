/* Marks the threads that are targets, for programs that keep nothing else about them. */
#ifndef BS_BPF_TARGET_MARKS_H
#define BS_BPF_TARGET_MARKS_H

#include "target_choice.h"

const volatile __u32 held_pid;

/* Threads for which the kernel had no memory. */
__u64 untracked;

struct mark {
    __u8 role;
    bool counts;
};

/* The kernel frees a mark with its task, so it lasts through the whole of an exit. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct mark);
} target_marks SEC(".maps");

static __always_inline struct mark *mark_of(struct task_struct *task)
{
    return bpf_task_storage_get(&target_marks, task, NULL, 0);
}

static __always_inline bool add_mark(struct task_struct *task, struct mark mark)
{
    /* It fails also if the iterator and the tracepoint's program mark a task at the same time. */
    return bpf_task_storage_get(&target_marks, task, &mark, BPF_LOCAL_STORAGE_GET_F_CREATE) || mark_of(task);
}

SEC("iter/task")
int bpfscript_mark_existing(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->exit_state)
        return 0;
    begin_choosing();
    enum target_role role = role_of_existing(task);
    if (role != ROLE_NONE && !add_mark(task, (struct mark){role, !is_held(task, held_pid)}))
        atomic_add(&untracked, 1);
    return 0;
}

static __always_inline void mark_new(struct task_struct *task, bool is_last_chance)
{
    struct mark *creator = mark_of(bpf_get_current_task_btf());
    if (is_new_target(task, creator ? creator->role : ROLE_NONE) &&
        !add_mark(task, (struct mark){ROLE_PROCESS, true}) && is_last_chance)
        atomic_add(&untracked, 1);
}

SEC("tp_btf/task_newtask")
int BPF_PROG(bpfscript_mark_new, struct task_struct *task)
{
    mark_new(task, !targets.may_skip);
    return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(bpfscript_mark_missed, struct task_struct *task)
{
    if (!mark_of(task))
        mark_new(task, true);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(bpfscript_mark_exec, struct task_struct *task)
{
    struct mark *mark = mark_of(task);
    if (mark)
        mark->counts = true;
    return 0;
}

static __always_inline bool counts(struct task_struct *task)
{
    struct mark *mark = mark_of(task);
    return mark && (mark->counts || (targets.may_skip && held_pid && has_finished_exec(task)));
}

#endif
