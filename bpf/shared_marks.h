/* Where a follower keeps what each task is counted for: in the task, or before Linux 5.13 in a table. */
#ifndef BS_BPF_SHARED_MARKS_H
#define BS_BPF_SHARED_MARKS_H

#include "kernel.h"
#include "shared_counters.h"

#define HAS_TASK_STORAGE bpf_core_field_exists(((struct task_struct *)0)->bpf_storage)

/* A mark lives and dies with its task, so there is no limit on tasks and a reused id cannot mislead. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct shared_mark);
} marks SEC(".maps");

/* By the task's address, since a thread's id can change at an exec. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u64);
    __type(value, struct shared_mark);
} listed_marks SEC(".maps");

/* Only with task storage may its fields be read directly. */
static __always_inline struct task_struct *current_task(void)
{
    return HAS_TASK_STORAGE ? bpf_get_current_task_btf() : (struct task_struct *)bpf_get_current_task();
}

static __always_inline bool may_have_mark(struct task_struct *task)
{
    return !HAS_TASK_STORAGE || task->bpf_storage;
}

static __always_inline struct shared_mark *mark_of(struct task_struct *task)
{
    if (HAS_TASK_STORAGE)
        return task->bpf_storage ? bpf_task_storage_get(&marks, task, NULL, 0) : NULL;
    __u64 key = (__u64)task;
    return bpf_map_lookup_elem(&listed_marks, &key);
}

static __always_inline bool store_mark(struct task_struct *task, const struct shared_mark *mark)
{
    if (!HAS_TASK_STORAGE) {
        __u64 key = (__u64)task;
        return bpf_map_update_elem(&listed_marks, &key, mark, BPF_ANY) == 0;
    }
    struct shared_mark *own = bpf_task_storage_get(&marks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (own)
        *own = *mark;
    return own;
}

/* For a task that is ending. */
static __always_inline void drop_mark(struct task_struct *task)
{
    if (!HAS_TASK_STORAGE) {
        __u64 key = (__u64)task;
        bpf_map_delete_elem(&listed_marks, &key);
    }
}

#endif
