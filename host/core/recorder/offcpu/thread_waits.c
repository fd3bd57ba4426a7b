/* Attributes the waits that were seen singly, in a record or by a scan, to their own stacks. */
#include "core/recorder/offcpu/thread_attribution.h"
#include "core/recorder/spans/span_recorder.h"

static uint32_t user_stack_of(const struct bs_thread *thread, uint64_t wait)
{
    if (thread->begin.wait == wait)
        return thread->begin.user;
    return thread->scan.wait == wait ? thread->scan.user : 0;
}

/* A scan comes after the wait's beginning, and knows more: who holds a lock now, for example. */
static struct bs_causes causes_of(const struct bs_thread *thread, uint64_t wait)
{
    struct bs_causes causes = thread->scan.wait == wait ? thread->scan.causes : (struct bs_causes){0};
    if (thread->begin.wait == wait)
        bs_causes_fill(&causes, &thread->begin.causes);
    return causes;
}

/* Attributes a wait to its own stack, less the part that an earlier snapshot attributed. */
static void attribute_wait(struct bs_thread *thread, struct bs_wall_profile *profile,
                           const struct bs_weight_key *key, uint64_t wait, struct bs_amount whole,
                           bool is_estimate)
{
    profile->stacks_unreadable += thread->scan.wait == wait && thread->open_wait != wait && !is_estimate &&
                                  thread->scan.user == profile->table->marks[BS_MARK_UNREADABLE];
    struct bs_amount earlier = thread->open_wait == wait ? thread->open_attributed : (struct bs_amount){0};
    bs_thread_attribute(thread, profile, key, bs_amount_remainder(whole, earlier),
                        is_estimate ? NULL : &whole);
    thread->buckets[key->bucket].last = (struct bs_last_wait){key->stack, key->causes};
}

/* Call it before attribute_wait. `part` has the wait's number, its end and whether it goes on. */
static void follow_chain(struct bs_thread *thread, struct bs_wall_profile *profile,
                         const struct bs_weight_key *key, struct bs_amount whole, struct bs_wait_part part)
{
    struct bs_amount added =
        thread->open_wait == part.wait ? bs_amount_remainder(whole, thread->open_attributed) : whole;
    part.begin = part.end - (uint64_t)bs_amount_length(whole);
    part.entry = (struct bs_wall_entry){&thread->id,
                                        key->stack,
                                        key->waker,
                                        key->causes,
                                        .state = offcpu_state_of(key->bucket),
                                        .total = added.time,
                                        .count = added.count,
                                        .longest = whole.time};
    bs_waker_credit_chain(&thread->chain, profile, &part, &thread->wakeup);
}

/* The time that a thread was off the CPU, as far as it was seen. */
struct off_cpu_stretch {
    uint64_t wait;
    struct bs_amount amount;
    uint64_t end;
    bool began_earlier, goes_on;
    bool open, late; /* as in bs_long_wait */
};

/*
 * Tells the timeline of a wait that has its own stack. Lists a long wait and the queued time after it
 * separately. If the sleep alone reaches the threshold, the queued time is listed only if it does too.
 */
static void keep_singly(struct bs_thread *thread, struct bs_wall_profile *profile,
                        const struct bs_weight_key *key, struct off_cpu_stretch stretch)
{
    uint64_t waited = (uint64_t)stretch.amount.time, queued = (uint64_t)stretch.amount.queued;
    uint64_t before = thread->split_wait == stretch.wait ? thread->before_split : 0;
    struct bs_wall_entry entry = bs_thread_entry(thread, key);
    bs_wall_profile_note_own_stack(profile, entry, stretch.end);
    if (before + waited + queued < profile->threshold)
        return;
    stretch.began_earlier |= thread->split_wait == stretch.wait;
    struct bs_long_wait wait = {
        .begin = stretch.end - queued - waited,
        .end = stretch.end - queued,
        .unfinished = stretch.began_earlier || (stretch.goes_on && !queued),
        .open = stretch.open,
        .late = stretch.late,
    };
    bs_wall_profile_keep_wait(profile, &entry, wait);
    if (before + waited >= profile->threshold && queued < profile->threshold)
        return;
    entry.state = OFFCPU_QUEUED;
    wait.begin = wait.end;
    wait.end = stretch.end;
    wait.unfinished = stretch.goes_on || (stretch.began_earlier && !waited);
    bs_wall_profile_keep_wait(profile, &entry, wait);
}

/*
 * A long wait can end before a scan has read its user stack. Unless it is to be listed singly or is in a
 * span, it borrows that of the bucket's previous long wait, if their kernel stacks are the same.
 */
static uint32_t user_stack_at_end(struct bs_thread *thread, struct bs_wall_profile *profile,
                                  const struct offcpu_record *record, uint32_t kernel, bool *is_borrowed)
{
    __auto_type bucket = &thread->buckets[record->bucket];
    uint64_t length = record->length.time + record->length.queued;
    uint32_t user = record->bucket == BUCKET_STARTING ? profile->table->marks[BS_MARK_STARTING]
                                                      : user_stack_of(thread, record->wait);
    bool is_missing = record->in_user_space && (!user || user == profile->table->marks[BS_MARK_UNREADABLE]);
    *is_borrowed = is_missing && bucket->long_user && bucket->long_kernel == kernel &&
                   length < profile->threshold && thread->split_wait != record->wait && !record->span;
    if (*is_borrowed)
        return bucket->long_user;
    if (is_missing && !user) {
        profile->stacks_missed++;
        return profile->table->marks[BS_MARK_LOST];
    }
    /* Half, so that waits of about that length are not all on the wrong side of it. */
    if (!is_missing && length >= record->long_wait / 2) {
        bucket->long_kernel = kernel;
        bucket->long_user = user;
        bucket->long_cause = causes_of(thread, record->wait).blocked;
    }
    return user;
}

/* What a thread was blocked on is best seen while it sleeps, and who kept it from a CPU only at the end. */
static struct bs_causes causes_at_end(const struct bs_thread *thread, const struct offcpu_record *record,
                                      struct bs_causes at_end, bool is_borrowed)
{
    struct bs_causes causes = causes_of(thread, record->wait);
    if (!causes.blocked.text && is_borrowed)
        causes.blocked = thread->buckets[record->bucket].long_cause;
    if (at_end.runnable.text)
        causes.runnable = at_end.runnable;
    bs_causes_fill(&causes, &at_end);
    return causes;
}

void bs_thread_end_wait(struct bs_thread *thread, struct bs_wall_profile *profile,
                        const struct offcpu_record *record, uint32_t kernel, struct bs_causes causes)
{
    bool keeps_all = bs_wall_profile_keeps_all(profile) && !record->is_for_span;
    if (!keeps_all && !record->span)
        return;
    bool is_borrowed;
    uint32_t user = user_stack_at_end(thread, profile, record, kernel, &is_borrowed);
    struct bs_weight_key key = {.stack = bs_stack_table_join(profile->table, user, kernel),
                                .bucket = record->bucket,
                                .causes = causes_at_end(thread, record, causes, is_borrowed)};
    if (thread->wakeup.wait == record->wait) {
        struct bs_wall_entry woken = {.causes = key.causes, .state = offcpu_state_of(key.bucket)};
        bs_waker_credit_wait(profile, &woken, &thread->wakeup);
        key.waker = woken.waker;
        key.causes = woken.causes;
    }
    if (!record->is_for_span)
        follow_chain(
            thread, profile, &key, bs_amount_of(&record->length),
            (struct bs_wait_part){
                .wait = record->wait, .end = record->time, .span = record->span, .goes_on = record->goes_on});
    if (profile->spans && record->span) {
        struct bs_wall_entry entry = {&thread->id, key.stack, key.waker, .causes = key.causes};
        bs_span_recorder_add_wait(profile->spans, entry, record);
    }
    if (!keeps_all)
        return;

    struct bs_amount whole = bs_amount_of(&record->length);
    attribute_wait(thread, profile, &key, record->wait, whole, is_borrowed);
    struct off_cpu_stretch stretch = {record->wait,
                                      whole,
                                      record->time,
                                      .began_earlier = record->clipped,
                                      .goes_on = record->goes_on,
                                      .late = !thread->share};
    keep_singly(thread, profile, &key, stretch);
    /* Every long wait has a record, so none of them represents others. */
    if (record->sample_weight > WEIGHT_ONE && bs_amount_length(whole) < (double)record->long_wait)
        bs_thread_add_weight(thread, profile, key,
                             bs_amount_scaled(whole, (double)record->sample_weight / WEIGHT_ONE - 1));
}

void bs_thread_continue_wait(struct bs_thread *thread, const struct bs_thread *earlier,
                             const struct offcpu_record *record)
{
    /* Each change to the totals adds 2 to their sequence. */
    uint64_t wait = record->wait, first_part = wait - 2;
    uint64_t before = earlier && earlier->split_wait == first_part ? earlier->before_split : 0;
    thread->split_wait = wait;
    thread->before_split = before + record->length.time + record->length.queued;
    if (!earlier)
        return;
    if (earlier->begin.wait == first_part) {
        thread->begin = earlier->begin;
        thread->begin.wait = wait;
    }
    if (earlier->scan.wait == first_part) {
        thread->scan = earlier->scan;
        thread->scan.wait = wait;
    }
    if (earlier->wakeup.wait == first_part) {
        thread->wakeup = earlier->wakeup;
        thread->wakeup.wait = wait;
    }
    thread->buckets[record->bucket].last = earlier->buckets[record->bucket].last;
}

void bs_thread_reconcile_open_wait(struct bs_thread *thread, struct bs_wall_profile *profile)
{
    const struct offcpu_totals *totals = thread->totals;
    struct bs_amount whole = bs_amount_of(&totals->open);
    if (totals->bucket < BUCKET_PREEMPTED || totals->bucket >= OFFCPU_BUCKETS || !totals->open.count)
        return;
    struct bs_weight_key key = {.bucket = totals->bucket};
    uint32_t user = user_stack_of(thread, totals->sequence);
    if (bs_amount_length(whole) < (double)profile->min_wait && !totals->must_report) {
        key.stack = profile->table->marks[BS_MARK_FILTERED];
        struct bs_amount earlier =
            thread->open_wait == totals->sequence ? thread->open_attributed : bs_amount_scaled(whole, 0);
        bs_thread_attribute(thread, profile, &key, bs_amount_remainder(whole, earlier), &whole);
    } else if (thread->scan.wait == totals->sequence) {
        key.stack = bs_stack_table_join(profile->table, user, thread->scan.kernel);
        key.causes = causes_of(thread, totals->sequence);
        follow_chain(
            thread, profile, &key, whole,
            (struct bs_wait_part){.wait = totals->sequence, .end = totals->open_until, .goes_on = true});
        attribute_wait(thread, profile, &key, totals->sequence, whole, false);
        if (profile->spans)
            bs_span_recorder_add_open_wait(
                profile->spans, (struct bs_wall_entry){&thread->id, key.stack, .causes = key.causes}, totals);
        bool clipped = totals->open_until - totals->since > totals->open.time + totals->open.queued;
        keep_singly(thread, profile, &key,
                    (struct off_cpu_stretch){totals->sequence, whole, totals->open_until,
                                             .began_earlier = clipped, .goes_on = true, .open = true});
    } else if (!thread->buckets[key.bucket].last.stack) {
        /* The wait began after the scan, so its time is divided like that of the waits without a record. */
        thread->buckets[key.bucket].last = (struct bs_last_wait){user, causes_of(thread, totals->sequence)};
    }
    thread->open_wait = totals->sequence;
    thread->open_attributed = whole;
}
