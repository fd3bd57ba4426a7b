/* Updates a thread's totals at a switch, which ends one stretch of running or waiting and begins the next. */
#ifndef BS_BPF_OFFCPU_STRETCHES_H
#define BS_BPF_OFFCPU_STRETCHES_H

#include "offcpu_records.h"
#include "offcpu_rivals.h"
#include "offcpu_spans.h"
#include "offcpu_timeline.h"
#include "offcpu_wakers.h"

enum {
    /* The moving average of the gap covers about this many waits. It starts at this many sample intervals. */
    GAP_MEMORY = 16,
    /* Waits are rare if they are this many sample intervals apart. */
    RARE_GAP = 8,
    MAX_WEIGHT = 1 << 30,
};

/*
 * Decides at random whether a wait that begins now is sampled. Returns its sample weight, which is the
 * inverse of the probability, or 0. The probability depends only on earlier waits, so the weighted samples
 * are unbiased.
 */
static __always_inline __u32 draw_sample_weight(struct offcpu_totals *totals, struct offcpu_bucket *bucket,
                                                __u64 now)
{
    __u64 sample_interval = controls.sample_interval, quiet = GAP_MEMORY * sample_interval;
    __u64 usual = bucket->last_at ? bucket->gap : quiet, gap = now - bucket->last_at;
    bucket->gap = usual - usual / GAP_MEMORY + (gap < quiet ? gap : quiet) / GAP_MEMORY + 1;
    bucket->last_at = now;
    if (bucket->gap >= sample_interval)
        return WEIGHT_ONE;
    totals->random = totals->random * 6364136223846793005ULL + 1442695040888963407ULL;
    if ((totals->random >> 36) * sample_interval >> 28 >= bucket->gap)
        return 0;
    __u64 sample_weight = sample_interval * WEIGHT_ONE / bucket->gap;
    return sample_weight < MAX_WEIGHT ? sample_weight : MAX_WEIGHT;
}

/*
 * The user stack can be copied only now, before the wait's length is known. The kernel stack is taken at the
 * end, but some kernels occasionally skip that switch. So a rare wait, for which no other can stand in, gets
 * a spare one now.
 */
static __noinline bool send_begin(struct offcpu_totals *totals, struct task_struct *task, __u64 now,
                                  bool is_rare)
{
    if (!has_user_side(task) && !is_rare)
        return true;
    struct offcpu_record *record = scratch(SCRATCH_SWITCH);
    if (!record || !has_room_for_stack())
        return false;
    start_record(record, RECORD_BEGIN, totals, task, now);
    record->wait += 2;
    if (is_rare)
        add_kernel_stack(record, task);
    add_blocked_cause(record, task, ACCESS_CURRENT);
    add_current_stack(record, task);
    return send_record(record);
}

/* A wait ends when its thread gets a CPU. Its first part ends when the thread gets new labels. */
struct wait_end {
    __u64 time;
    __s64 queued;
    __u32 slot; /* of the scratch record */
    bool goes_on;
    struct offcpu_sums stretch; /* filled by end_wait */
};

static __noinline bool send_end(struct offcpu_totals *totals, struct task_struct *task,
                                const struct wait_end *end)
{
    struct offcpu_record *record = scratch(end->slot);
    if (!record)
        return false;
    start_record(record, RECORD_END, totals, task, end->time);
    record->length = end->stretch;
    record->span = tag_wait(totals);
    record->long_wait = controls.long_wait;
    record->clipped = totals->since < controls.started_at;
    record->goes_on = end->goes_on;
    /* The switch to a thread that is not yet the current one has just set the scheduler's clock. */
    bool is_arriving = task != bpf_get_current_task_btf() && !end->goes_on;
    add_runnable_cause(record, totals, task, end->stretch, is_arriving ? 0 : bpf_ktime_get_ns() - end->time);
    if (task != bpf_get_current_task_btf() && totals->bucket != BUCKET_STARTING)
        add_kernel_stack(record, task);
    add_last_blocked_cause(record, task);
    record->size = RECORD_UP_TO(kernel) + record->kernel_depth * sizeof(__u64);
    return send_record(record);
}

static __always_inline void begin_wait(struct offcpu_totals *totals, struct task_struct *task, __u64 now)
{
    struct offcpu_bucket *bucket = bucket_of(totals);
    if (!bucket)
        return;
    totals->used = true;
    begin_wait_in_span(totals);
    if (settings.causes && totals->bucket == BUCKET_PREEMPTED)
        note_quota(totals, task);
    if (!wants_stack(totals->bucket))
        return;
    totals->must_report = !controls.sample_interval;
    totals->sample_weight = totals->must_report ? 0 : draw_sample_weight(totals, bucket, now);
    if (totals->sample_weight) {
        /* Whether there is room does not depend on this wait, so the next sample can stand for it. */
        __u64 weight = at_most(bucket->owed + totals->sample_weight, MAX_WEIGHT);
        bool is_sent = send_begin(totals, task, now, bucket->gap >= RARE_GAP * controls.sample_interval);
        totals->sample_weight = is_sent ? weight : 0;
        bucket->owed = is_sent ? 0 : weight;
        await_waker(totals, task);
    }
    if (!totals->sample_weight && !report.stackless)
        report.stackless = true;
}

static __always_inline void end_wait(struct offcpu_totals *totals, struct task_struct *task,
                                     struct wait_end *end)
{
    struct offcpu_bucket *bucket = bucket_of(totals);
    if (!bucket)
        return;
    end->stretch = stretch_of(totals, end->time, end->queued);
    __u64 length = end->stretch.time + end->stretch.queued;
    add_to(&bucket->all, &end->stretch);
    end_wait_in_span(totals, &end->stretch);
    log_wait(totals, end->time, &end->stretch, end->goes_on);
    if (length < settings.min_wait && totals->since >= controls.started_at)
        add_to(&bucket->brief, &end->stretch);
    else if (!length || !(wants_stack(totals->bucket) || wants_first_rival(totals->bucket)))
        return;
    else if (length >= controls.long_wait || totals->must_report || totals->bucket == BUCKET_STARTING)
        bucket->lost += send_end(totals, task, end) ? 0 : length;
    else if (totals->sample_weight && !send_end(totals, task, end))
        bucket->owed += totals->sample_weight;
}

/* Returns whether the switch counts, and if so takes the seqlock. */
static __always_inline bool begin_change(struct offcpu_totals *totals, bool runs)
{
    if (controls.frozen || !totals->in_cgroup || !seqlock_try_lock(totals))
        return false;
    if (totals->bucket != BUCKET_NONE && (totals->bucket == BUCKET_RUNNING) != runs && !totals->must_report)
        __sync_fetch_and_add(&report.lost_switches, 1);
    return true;
}

static __always_inline void begin_stretch(struct offcpu_totals *totals, __u64 now)
{
    totals->since = now;
    totals->sample_weight = totals->must_report = 0;
}

/* Sets the point from which queued_time counts. */
static __always_inline void reset_queued_time(struct offcpu_totals *totals, struct task_struct *task)
{
    if (keeps_queue_times(task))
        totals->run_delay = task->sched_info.run_delay;
    totals->times_wakeup = !keeps_queue_times(task);
    totals->woken_at = 0;
}

static __always_inline void switch_out(struct offcpu_totals *totals, struct task_struct *task, __u32 state,
                                       __u64 now)
{
    log_run(totals, now, ENDING_PLAIN);
    note_call_site(totals, task);
    add_current_stretch(totals, now);
    begin_stretch(totals, now);
    reset_queued_time(totals, task);
    if (keeps_queue_times(task))
        totals->left_at = task->se.cfs_rq->rq->clock;
    totals->bucket = counts_on(totals, task->thread_info.cpu) ? bucket_for(task, state) : BUCKET_NONE;
    begin_wait(totals, task, now);
    seqlock_unlock(totals);
}

static __always_inline void switch_in(struct offcpu_totals *totals, struct task_struct *task, __u64 now,
                                      __u32 slot)
{
    end_wait(totals, task, &(struct wait_end){now, queued_time(totals, task, now), slot});
    begin_stretch(totals, now);
    bool counts = counts_on(totals, task->thread_info.cpu);
    totals->bucket = counts ? BUCKET_RUNNING : BUCKET_NONE;
    totals->used |= counts;
    seqlock_unlock(totals);
}

static __noinline void recover_missed_switch_in(struct offcpu_totals *totals, struct task_struct *task,
                                                __u32 slot)
{
    if (!keeps_queue_times(task) || !begin_change(totals, false))
        return;
    __u64 now = bpf_ktime_get_ns(), ran = task->se.cfs_rq->rq->clock - task->sched_info.last_arrival;
    switch_in(totals, task, ran < now - totals->since ? now - ran : totals->since, slot);
}

#endif
