/*
 * The programs that off-CPU recording attaches to the scheduler. They update each thread's exact totals at
 * every switch, and send the stacks of a sample of the waits.
 */
#include "offcpu_iterators.h"
#include "offcpu_scans.h"
#include "offcpu_wakeups.h"

char LICENSE[] SEC("license") = "GPL";

/* What came before an exec stays under the old name. It is global so that it is verified only once. */
__noinline int follow_exec_of_current(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct offcpu_totals *totals = totals_of(task);
    if (!totals || controls.frozen)
        return 0;
    seqlock_force_lock(totals);
    __u64 now = bpf_ktime_get_ns();
    log_run(totals, now, ENDING_PLAIN);
    add_current_stretch(totals, now);
    totals->awaits_exec = false;
    if (!rotate_totals(totals, TOTALS_CLOSED))
        __sync_fetch_and_add(&report.lost_labels, 1);
    begin_program(totals, task);
    bool counts = counts_on(totals, task->thread_info.cpu);
    totals->bucket = counts ? BUCKET_RUNNING : BUCKET_NONE;
    totals->used |= counts;
    seqlock_unlock(totals);
    return 0;
}

static __always_inline bool has_missed_exec(const struct offcpu_totals *totals, struct task_struct *task)
{
    return targets.may_skip && totals->execs != (__u32)task->self_exec_id && totals->status == TOTALS_OPEN &&
           has_finished_exec(task);
}

/*
 * The totals of the running task. Some kernels occasionally skip a sched_switch event. If that was this
 * task's switch in, the scheduler still has its time, but the wait's kernel stack can no longer be read.
 */
static __always_inline struct offcpu_totals *totals_of_current(struct task_struct *task, __u32 slot)
{
    struct offcpu_totals *totals = totals_of(task);
    if (!totals)
        return NULL;
    if (targets.may_skip)
        notice_missed_rename(totals, task);
    if (is_waiting(totals) && may_need_relabel(totals, task))
        relabel_current(slot, true);
    if (is_waiting(totals))
        recover_missed_switch_in(totals, task, slot);
    if (may_need_relabel(totals, task))
        relabel_current(slot, false);
    if (has_missed_exec(totals, task) && !controls.frozen) {
        __sync_fetch_and_add(&report.late_execs, 1);
        follow_exec_of_current();
    }
    return totals;
}

static __noinline void save_at_exit(struct offcpu_totals *totals, struct task_struct *task, __u32 slot,
                                    enum offcpu_totals_status status)
{
    seqlock_force_lock(totals);
    /*
     * Switches are ignored once the window has closed, so the thread may still be in the wait that was open
     * then. Only a record can tie that wait to its stacks, because the totals of an ended thread have no open
     * wait.
     */
    if (controls.frozen && totals->bucket != BUCKET_RUNNING)
        split_stretch(totals, task,
                      &(struct wait_end){.time = controls.snapshot_at, .slot = slot, .goes_on = true});
    __u64 now = bpf_ktime_get_ns();
    log_run(totals, now, status == TOTALS_CLOSED ? ENDING_EXIT : ENDING_PLAIN);
    add_current_stretch(totals, now);
    if (!save_totals(totals, status)) {
        add_to_unsaved(totals);
        status = TOTALS_CLOSED;
    }
    totals->status = status;
    seqlock_unlock(totals);
}

/* Returns the time of the switch, or 0 if it did not read the clock. */
static __always_inline __u64 leave(struct offcpu_totals *totals, struct task_struct *task, __u32 state)
{
    if (!totals->in_cgroup) {
        totals->left_in = state;
        reset_queued_time(totals, task);
    }
    if (!begin_change(totals, true))
        return 0;
    __u64 now = bpf_ktime_get_ns();
    switch_out(totals, task, state, now);
    return now;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(bpfscript_offcpu_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
             __u32 state)
{
    if (settings.causes)
        log_switch(prev, next);
    struct offcpu_totals *leaving = totals_of_current(prev, SCRATCH_SWITCH), *arriving = totals_of(next);
    __u64 now = 0;
    if (leaving && state & TASK_DEAD && !preempt) {
        save_at_exit(leaving, prev, SCRATCH_SWITCH, TOTALS_CLOSED);
    } else if (leaving) {
        /* A preempted task can carry a sleep state, and so can one that a signal kept from sleeping. */
        now = leave(leaving, prev, preempt || !prev->__state ? 0 : state);
    }
    if (!arriving)
        return 0;
    follow_labels(arriving, next, SCRATCH_SWITCH);
    if (begin_change(arriving, false))
        switch_in(arriving, next, now > arriving->since ? now : bpf_ktime_get_ns(), SCRATCH_SWITCH);
    return 0;
}

static __always_inline void follow_new_task(struct task_struct *task, bool is_last_chance)
{
    struct offcpu_totals *creator = totals_of(bpf_get_current_task_btf());
    if (!is_new_target(task, creator ? creator->role : ROLE_NONE) || !thread_id_in(task, view) ||
        controls.frozen)
        return;
    struct offcpu_totals *totals = new_totals(task, ROLE_PROCESS);
    if (!totals) {
        __sync_fetch_and_add(&report.untracked, is_last_chance);
        return;
    }
    if (settings.timeline_slots)
        woken_by_current_task(&totals->wakeup);
    publish(totals, BUCKET_STARTING, bpf_get_smp_processor_id());
    list_if_needed(totals, task);
}

SEC("tp_btf/task_newtask")
int BPF_PROG(bpfscript_offcpu_new_task, struct task_struct *task)
{
    follow_new_task(task, !targets.may_skip);
    return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(bpfscript_offcpu_missed_task, struct task_struct *task)
{
    if (!bpf_task_storage_get(&offcpu_threads, task, NULL, 0))
        follow_new_task(task, true);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(bpfscript_offcpu_exec, struct task_struct *task)
{
    disable_preemption();
    if (totals_of_current(task, SCRATCH_EXEC))
        follow_exec_of_current();
    enable_preemption();
    return 0;
}

/* It runs while another thread is preempted in the program above. A hidden switch is left to the next one. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(bpfscript_offcpu_exec_twin, struct task_struct *task)
{
    struct offcpu_totals *totals = totals_of(task);
    if (!totals || totals->execs == (__u32)task->self_exec_id || is_waiting(totals))
        return 0;
    disable_preemption();
    follow_exec_of_current();
    enable_preemption();
    return 0;
}

/* This runs before the task has its new name. bpfscript_offcpu_exec handles the name that an exec gives. */
SEC("tp_btf/task_rename")
int BPF_PROG(bpfscript_offcpu_rename, struct task_struct *task, const char *comm)
{
    struct offcpu_totals *totals = totals_of(task);
    if (!totals || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return 0;
    disable_preemption();
    if (targets.may_skip)
        notice_missed_rename(totals, task);
    note_rename(totals, comm);
    if (task == bpf_get_current_task_btf() && totals->bucket == BUCKET_RUNNING)
        follow_labels(totals, task, SCRATCH_RENAME);
    enable_preemption();
    if (!totals->renamed_at)
        return 0;
    list_process(totals->thread.pid);
    report.relabelled = true;
    return 0;
}

/* This runs after the move, once for a whole process, and for every hierarchy. */
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(bpfscript_offcpu_move, struct cgroup *cgroup, const char *path, struct task_struct *task,
             bool whole_process)
{
    if (cgroup == cgroup_of(task, targets.unified))
        log_move(task, cgroup, whole_process);
    if (targets.by_cgroup)
        list_process(process_id(task));
    report.relabelled = true;
    return 0;
}

/* A thread leaves the list of tasks before its last switch, so its totals are saved now and again then. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(bpfscript_offcpu_exit, struct task_struct *task)
{
    disable_preemption();
    struct offcpu_totals *totals = totals_of_current(task, SCRATCH_EXIT);
    if (totals)
        save_at_exit(totals, task, SCRATCH_EXIT, TOTALS_CLOSING);
    enable_preemption();
    return 0;
}

/*
 * From Linux 6.12 a thread can stay on its run queue for a while after it fell asleep. If it is moved to
 * another CPU meanwhile, sched_info can count its whole sleep as queued, so we time that wake-up
 * ourselves.
 */
SEC("tp_btf/sched_migrate_task")
int BPF_PROG(bpfscript_offcpu_migrate, struct task_struct *task)
{
    note_migration(task);
    if (!bpf_core_field_exists(task->se.sched_delayed) || !task->se.sched_delayed)
        return 0;
    struct offcpu_totals *totals = totals_of(task);
    if (totals)
        totals->times_wakeup = true;
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(bpfscript_offcpu_queue, struct task_struct *task)
{
    struct offcpu_totals *totals = totals_of(task);
    if (totals && totals->times_wakeup && !totals->woken_at)
        totals->woken_at = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(bpfscript_offcpu_wake, struct task_struct *task)
{
    send_waker(ctx, task);
    return 0;
}

/*
 * Keeps the on-CPU samples of the targets. Whole CPUs are sampled, because a timer for each thread would be
 * reset at every switch.
 */
SEC("perf_event")
int bpfscript_offcpu_sample_filter(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct offcpu_totals *totals = bpf_task_storage_get(&offcpu_threads, task, NULL, 0);
    if (!totals || totals->run != controls.run)
        return false;
    bool runs = totals->bucket == BUCKET_RUNNING || runs_unseen(totals, task);
    bool keeps = settings.spans ? tag_sample(totals) || (settings.timeline_slots && runs) : runs;
    return keeps ? extend_sample(context) : 0;
}
