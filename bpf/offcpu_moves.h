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
    bool is_target;      /* the cgroup is one of those that are recorded */
} moves[MOVE_SLOTS + 1]; /* the last stays empty */

static __u32 moves_in_set[MOVE_SETS];

static volatile __u64 last_move_at;

static __always_inline struct move *move_at(__u64 slot)
{
    return &moves[at_most(slot, MOVE_SLOTS)];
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

struct move_search {
    __u64 after, before, from;
    __u32 tid, pid, found;
};

/* A thread moves by itself or with its process, so two sets are searched. */
static long consider_move(__u32 step, struct move_search *search)
{
    __u32 slot = slot_of_move(step < OFFCPU_MOVES_KEPT ? search->tid : search->pid, step);
    const struct move *move = move_at(slot);
    __u64 time = READ_ONCE(move->time);
    fence();
    if (time > search->after && time < search->before && move->cgroup != search->from &&
        move->id == (move->whole_process ? search->pid : search->tid)) {
        search->before = time;
        search->found = slot;
    }
    return 0;
}

/*
 * The slot of a thread's first move after `after` that leads out of the cgroup `from`, or MOVE_SLOTS. It is
 * global so that the verifier checks it only once.
 */
__noinline int first_move_of_thread(__u32 tid, __u32 pid, __u64 after, __u64 from)
{
    struct move_search search = {after, ~0ULL, from, tid, pid, MOVE_SLOTS};
    bpf_loop(2 * OFFCPU_MOVES_KEPT, consider_move, &search, 0);
    return (int)search.found;
}

/* The first move that the thread's totals lack, or an empty one. NULL would double the verifier's work. */
static __always_inline const struct move *next_move(struct offcpu_totals *totals, struct task_struct *task)
{
    return move_at(first_move_of_thread(task->pid, task->tgid, totals->moves_until, totals->thread.cgroup));
}

static __always_inline bool has_moved_on(struct task_struct *task, const struct move *move)
{
    return first_move_of_thread(task->pid, task->tgid, move->time, move->cgroup) < MOVE_SLOTS;
}

#endif
