/*
 * A log of the latest moves between cgroups. A thread that sleeps can be moved several times before anything
 * looks at it, and then only the log knows where it has been.
 */
#ifndef BS_BPF_OFFCPU_MOVES_H
#define BS_BPF_OFFCPU_MOVES_H

#include "offcpu_totals.h"

enum {
    MOVE_SETS = 128,
    MOVE_SLOTS = MOVE_SETS * OFFCPU_MOVES_KEPT
};

/*
 * The kernel's id of a thread or a process chooses a set of slots, in which a move replaces the oldest. If an
 * entry is overwritten too soon, that move counts from when it is noticed.
 */
static struct move {
    __u64 time; /* 0 while the entry is empty or being written */
    __u64 cgroup;
    __u32 id;
    bool whole_process;
    bool is_target; /* the cgroup is one of those that are recorded */
} moves[MOVE_SLOTS];

static __u32 moves_in_set[MOVE_SETS];

static volatile __u64 last_move_at;

static __always_inline struct move *move_at(__u64 slot)
{
    return &moves[at_most(slot, MOVE_SLOTS - 1)];
}

static __always_inline __u32 slot_of_move(__u32 id, __u32 position)
{
    return id % MOVE_SETS * OFFCPU_MOVES_KEPT + position % OFFCPU_MOVES_KEPT;
}

/* The kernel makes one move at a time. */
static __always_inline void log_move(struct task_struct *task, struct cgroup *cgroup, bool whole_process)
{
    __u64 now = bpf_ktime_get_ns();
    __u32 id = task->pid;
    struct move *move = move_at(slot_of_move(id, moves_in_set[at_most(id % MOVE_SETS, MOVE_SETS - 1)]++));
    move->time = 0;
    fence();
    move->cgroup = cgroup_id(cgroup);
    move->id = id;
    move->whole_process = whole_process;
    move->is_target = in_target_cgroup(cgroup);
    fence();
    move->time = now;
    fence();
    last_move_at = now;
}

/*
 * The slot of the first move after `after` that is logged under `id` and leads out of the cgroup `from`, or
 * MOVE_SLOTS. It is global so that the verifier checks it only once.
 */
__noinline int first_move_of(__u32 id, bool whole_process, __u64 after, __u64 from)
{
    __u32 oldest = moves_in_set[at_most(id % MOVE_SETS, MOVE_SETS - 1)];
    for (__u32 i = 0; i < OFFCPU_MOVES_KEPT; i++) {
        __u32 slot = slot_of_move(id, oldest + i);
        struct move *move = move_at(slot);
        if (move->id == id && move->time > after && move->cgroup != from &&
            move->whole_process >= whole_process)
            return (int)slot;
    }
    return MOVE_SLOTS;
}

/* The same for a thread, which moves by itself or with its process. */
__noinline int first_move_of_thread(__u32 tid, __u32 pid, __u64 after, __u64 from)
{
    __u32 own = first_move_of(tid, false, after, from), shared = first_move_of(pid, true, after, from);
    if (own == MOVE_SLOTS)
        return (int)shared;
    return (int)(shared == MOVE_SLOTS || move_at(own)->time < move_at(shared)->time ? own : shared);
}

/* The first move that the thread's totals lack, or NULL. */
static __always_inline const struct move *next_move(struct offcpu_totals *totals, struct task_struct *task)
{
    __u32 slot = first_move_of_thread(task->pid, task->tgid, totals->moves_until, totals->thread.cgroup);
    return slot < MOVE_SLOTS ? move_at(slot) : NULL;
}

static __always_inline bool has_moved_on(struct task_struct *task, const struct move *move)
{
    return first_move_of_thread(task->pid, task->tgid, move->time, move->cgroup) < MOVE_SLOTS;
}

#endif
