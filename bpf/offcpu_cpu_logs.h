/*
 * Logs which threads have run on each CPU. A log keeps the runs that crossed the lines of a grid in time, so
 * it samples the past evenly however often the CPU switches. Coarser grids reach further back. Only its own
 * CPU writes to a log. Times are those of the scheduler's clock.
 */
#ifndef BS_BPF_OFFCPU_CPU_LOGS_H
#define BS_BPF_OFFCPU_CPU_LOGS_H

#include "offcpu_totals.h"

enum {
    LOG_GRIDS = 4,
    /* The finest grid has a line every 16 us, and the coarsest every 67 ms. */
    FINEST_GRID_BITS = 14,
    GRID_STEP_BITS = 4,
    LOGGED_RUNS = 32,
};

/* The ids are the kernel's own. The task may be gone, and is 0 if the kernel hid its switch. */
struct logged_run {
    __u64 end;
    __u64 task, cgroup;
    __u32 pid, tid;
    __u64 comm[2];
};

struct cpu_log {
    __u64 switched_at;
    __u64 previous, current; /* the tasks of that switch */
    __u32 counts[LOG_GRIDS];
    struct logged_run runs[LOG_GRIDS][LOGGED_RUNS];
};

/* By CPU. A thread that was moved needs another CPU's. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct cpu_log);
} offcpu_cpu_logs SEC(".maps");

/* That of the task's CPU, which costs less to read than the time of day. */
static __always_inline __u64 scheduler_clock(struct task_struct *task)
{
    return keeps_queue_times(task) ? task->se.cfs_rq->rq->clock : bpf_ktime_get_ns();
}

static __always_inline struct logged_run *next_run(struct cpu_log *log, int grid)
{
    return &log->runs[grid][log->counts[grid]++ % LOGGED_RUNS];
}

/* Logs the run from the last switch until `end`, if it crosses a line. `task` may be NULL. */
static __always_inline void add_run(struct cpu_log *log, struct task_struct *task, __u64 end)
{
    __u64 crossed = (log->switched_at ^ end) >> FINEST_GRID_BITS;
    log->switched_at = end;
    if (!crossed)
        return;
    struct logged_run *run = next_run(log, 0);
    run->end = end;
    run->task = (__u64)task;
    if (task) {
        struct cgroup *cgroup = cgroup_of(task, targets.unified);
        run->cgroup = targets.unified ? cgroup->kn->id : cgroup_id(cgroup);
        run->pid = task->tgid;
        run->tid = task->pid;
        BPF_CORE_READ_INTO(&run->comm, task, comm);
    }
    for (int grid = 1; grid < LOG_GRIDS && (crossed >>= GRID_STEP_BITS); grid++)
        *next_run(log, grid) = *run;
}

/* It is global so that the verifier is done with it before the rest of the switch. */
__noinline int add_hidden_run(__u32 cpu, __u64 end)
{
    struct cpu_log *log = bpf_map_lookup_elem(&offcpu_cpu_logs, &cpu);
    if (log && end > log->switched_at)
        add_run(log, NULL, end);
    return 0;
}

static __always_inline void log_switch(struct task_struct *previous, struct task_struct *next)
{
    __u32 cpu = previous->thread_info.cpu;
    struct cpu_log *log = bpf_map_lookup_elem(&offcpu_cpu_logs, &cpu);
    if (!log)
        return;
    __u64 now = scheduler_clock(previous);
    if (log->current != (__u64)previous && keeps_queue_times(previous))
        add_hidden_run(cpu, previous->pid ? previous->sched_info.last_arrival : now);
    log->previous = (__u64)previous;
    log->current = (__u64)next;
    add_run(log, previous, now);
}

/* 1 if the run ended after `moment`, and else 0. A branch would cost the verifier a path for each outcome. */
static __always_inline __u64 ends_after(const struct logged_run *run, __u64 moment)
{
    __u64 difference = moment - run->end;
    barrier_var(difference);
    return difference >> 63;
}

/* The first logged run that ended after `moment`, in the finest grid that reaches back so far; or NULL. */
static __always_inline const struct logged_run *run_after(const struct cpu_log *log, __u64 moment)
{
    __u64 grid = 0;
#pragma unroll
    for (int finer = 0; finer < LOG_GRIDS - 1; finer++)
        grid += ends_after(&log->runs[finer][log->counts[finer] % LOGGED_RUNS], moment);
    barrier_var(grid);
    const struct logged_run *runs = log->runs[grid % LOG_GRIDS];
    __u64 position = log->counts[grid % LOG_GRIDS];
#pragma unroll
    for (int step = LOGGED_RUNS / 2; step; step /= 2)
        position += (1 - ends_after(&runs[(position + step - 1) % LOGGED_RUNS], moment)) * step;
    const struct logged_run *run = &runs[position % LOGGED_RUNS];
    return run->end > moment ? run : NULL;
}

#endif
