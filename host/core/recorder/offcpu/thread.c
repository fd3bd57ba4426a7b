#include "core/recorder/offcpu/thread.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/recorder/spans/span_recorder.h"

/* The estimated time of the unsampled waits that the samples with one key represent. */
struct bs_weight {
    struct bs_weight_key {
        uint32_t stack, bucket;
        struct bs_waker waker;
        struct bs_causes causes;
    } key;
    struct bs_amount amount;
    struct bs_weight *next;
};

static struct bs_amount amount_of(const struct offcpu_sums *sums)
{
    return (struct bs_amount){(double)sums->time, (double)sums->queued, (double)sums->count};
}

static struct bs_amount plus(struct bs_amount a, struct bs_amount b, double times)
{
    return (struct bs_amount){a.time + b.time * times, a.queued + b.queued * times,
                              a.count + b.count * times};
}

static struct bs_amount scaled(struct bs_amount amount, double times)
{
    return plus((struct bs_amount){0}, amount, times);
}

static double length_of(struct bs_amount amount)
{
    return amount.time + amount.queued;
}

/* An open wait's queued time is known only to within a tick, so one part can be below what was attributed. */
static struct bs_amount remainder_of(struct bs_amount whole, struct bs_amount attributed)
{
    struct bs_amount rest = plus(whole, attributed, -1);
    double length = fmax(length_of(rest), 0), queued = fmin(fmax(rest.queued, 0), length);
    return (struct bs_amount){length - queued, queued, fmax(rest.count, 0)};
}

static void forget_weights(struct bs_thread *thread)
{
    bs_hash_table_free(&thread->weights);
    thread->first_weight = NULL;
}

void bs_thread_clear(struct bs_thread *thread)
{
    forget_weights(thread);
    free(thread->totals);
    free(thread->blocked);
    free(thread->chain);
}

/* `whole` is the wait of which `amount` is a part, or NULL if `amount` is an estimate. */
static void attribute(struct bs_thread *thread, struct bs_wall_profile *profile,
                      const struct bs_weight_key *key, struct bs_amount amount, const struct bs_amount *whole)
{
    thread->buckets[key->bucket].attributed = plus(thread->buckets[key->bucket].attributed, amount, 1);
    struct bs_wall_entry entry = {
        .thread = &thread->id,
        .stack = key->stack,
        .waker = key->waker,
        .causes = key->causes,
        .state = offcpu_state_of(key->bucket),
        .bucket = key->bucket,
        .total = amount.time,
        .count = amount.count,
        .longest = whole ? whole->time : 0,
        .estimated = !whole && amount.count > 0,
    };
    bs_wall_profile_add(profile, &entry, thread->share);
    entry.state = OFFCPU_QUEUED;
    entry.total = amount.queued;
    entry.longest = whole ? whole->queued : 0;
    bs_wall_profile_add(profile, &entry, thread->share);
}

static void attribute_to_mark(struct bs_thread *thread, struct bs_wall_profile *profile, uint32_t bucket,
                              enum bs_mark mark, struct bs_amount amount)
{
    static const struct bs_amount unknown;
    struct bs_weight_key key = {.stack = profile->table->marks[mark], .bucket = bucket};
    attribute(thread, profile, &key, amount, mark == BS_MARK_LOST ? NULL : &unknown);
}

static void add_weight(struct bs_thread *thread, struct bs_wall_profile *profile, struct bs_weight_key key,
                       struct bs_amount amount)
{
    size_t before = thread->weights.bytes, count = thread->weights.count;
    size_t extra = sizeof(struct bs_weight) - sizeof(key);
    struct bs_weight *weight = bs_hash_table_add(&thread->weights, &key, sizeof(key), extra, profile->room);
    profile->room -= thread->weights.bytes - before;
    if (!weight) {
        profile->table->overflows++;
        return;
    }
    if (thread->weights.count > count) {
        weight->next = thread->first_weight;
        thread->first_weight = weight;
    }
    weight->amount = plus(weight->amount, amount, 1);
}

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
    attribute(thread, profile, key, remainder_of(whole, earlier), is_estimate ? NULL : &whole);
    thread->buckets[key->bucket].last = (struct bs_last_wait){key->stack, key->causes};
}

/* Call it before attribute_wait. `part` has the wait's number, its end and whether it goes on. */
static void follow_chain(struct bs_thread *thread, struct bs_wall_profile *profile,
                         const struct bs_weight_key *key, struct bs_amount whole, struct bs_wait_part part)
{
    struct bs_amount added =
        thread->open_wait == part.wait ? remainder_of(whole, thread->open_attributed) : whole;
    part.begin = part.end - (uint64_t)length_of(whole);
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
    struct bs_wall_entry entry = {
        .thread = &thread->id,
        .stack = key->stack,
        .waker = key->waker,
        .causes = key->causes,
        .state = offcpu_state_of(key->bucket),
    };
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
            thread, profile, &key, amount_of(&record->length),
            (struct bs_wait_part){
                .wait = record->wait, .end = record->time, .span = record->span, .goes_on = record->goes_on});
    if (profile->spans && record->span) {
        struct bs_wall_entry entry = {&thread->id, key.stack, key.waker, .causes = key.causes};
        bs_span_recorder_add_wait(profile->spans, entry, record);
    }
    if (!keeps_all)
        return;

    struct bs_amount whole = amount_of(&record->length);
    attribute_wait(thread, profile, &key, record->wait, whole, is_borrowed);
    struct off_cpu_stretch stretch = {record->wait,
                                      whole,
                                      record->time,
                                      .began_earlier = record->clipped,
                                      .goes_on = record->goes_on,
                                      .late = !thread->share};
    keep_singly(thread, profile, &key, stretch);
    /* Every long wait has a record, so none of them represents others. */
    if (record->sample_weight > WEIGHT_ONE && length_of(whole) < (double)record->long_wait)
        add_weight(thread, profile, key, scaled(whole, (double)record->sample_weight / WEIGHT_ONE - 1));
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

void bs_thread_receive(struct bs_thread *thread, const struct bs_wall_profile *profile,
                       struct offcpu_totals *totals)
{
    free(thread->totals);
    thread->totals = totals;
    double unattributed = 0;
    for (size_t i = 0; i < OFFCPU_BUCKETS; i++)
        unattributed +=
            length_of(remainder_of(amount_of(&totals->buckets[i].all), thread->buckets[i].attributed));
    thread->share = 1;
    if (profile->in_snapshot && totals->until > profile->snapshot_at && unattributed > 0)
        thread->share = fmax(1 - (double)(totals->until - profile->snapshot_at) / unattributed, 0);
}

static void reconcile_open_wait(struct bs_thread *thread, struct bs_wall_profile *profile)
{
    const struct offcpu_totals *totals = thread->totals;
    struct bs_amount whole = amount_of(&totals->open);
    if (totals->bucket < BUCKET_PREEMPTED || totals->bucket >= OFFCPU_BUCKETS || !totals->open.count)
        return;
    struct bs_weight_key key = {.bucket = totals->bucket};
    uint32_t user = user_stack_of(thread, totals->sequence);
    if (length_of(whole) < (double)profile->min_wait && !totals->must_report) {
        key.stack = profile->table->marks[BS_MARK_FILTERED];
        struct bs_amount earlier =
            thread->open_wait == totals->sequence ? thread->open_attributed : scaled(whole, 0);
        attribute(thread, profile, &key, remainder_of(whole, earlier), &whole);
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

/* Takes up to `length` nanoseconds out of `rest`, in its own proportions. */
static struct bs_amount take(struct bs_amount *rest, double length)
{
    struct bs_amount part = scaled(*rest, length > 0 ? fmin(length / length_of(*rest), 1) : 0);
    *rest = plus(*rest, part, -1);
    return part;
}

/* Attributes the time that was filtered or lost, and returns the remainder for the samples to divide. */
static struct bs_amount reconcile_stackless(struct bs_thread *thread, struct bs_wall_profile *profile,
                                            uint32_t index)
{
    const struct offcpu_bucket *bucket = &thread->totals->buckets[index];
    __auto_type own = &thread->buckets[index];
    struct bs_amount rest = remainder_of(amount_of(&bucket->all), own->attributed);
    struct bs_amount brief = remainder_of(amount_of(&bucket->brief), amount_of(&own->brief));
    double lost = (double)(bucket->lost - own->lost);
    own->brief = bucket->brief;
    own->lost = bucket->lost;

    brief = (struct bs_amount){fmin(brief.time, rest.time), fmin(brief.queued, rest.queued),
                               fmin(brief.count, rest.count)};
    attribute_to_mark(thread, profile, index, BS_MARK_FILTERED, brief);
    rest = plus(rest, brief, -1);
    attribute_to_mark(thread, profile, index, BS_MARK_LOST, take(&rest, lost));
    return rest;
}

static double ratio(double part, double whole, double otherwise)
{
    return whole > 0 ? part / whole : otherwise;
}

static void spread(struct bs_thread *thread, struct bs_wall_profile *profile, uint32_t bucket,
                   struct bs_amount rest)
{
    struct bs_amount sum = {0};
    for (struct bs_weight *weight = thread->first_weight; weight; weight = weight->next)
        sum = plus(sum, weight->amount, weight->key.bucket == bucket);
    for (struct bs_weight *weight = thread->first_weight; weight; weight = weight->next) {
        if (weight->key.bucket != bucket)
            continue;
        double by_count = weight->amount.count / sum.count;
        struct bs_amount part = {rest.time * ratio(weight->amount.time, sum.time, by_count),
                                 rest.queued * ratio(weight->amount.queued, sum.queued, by_count),
                                 rest.count * by_count};
        attribute(thread, profile, &weight->key, part, NULL);
    }
    if (sum.count > 0)
        return;
    struct bs_last_wait last = thread->buckets[bucket].last;
    struct bs_weight_key key = {.stack = last.stack, .bucket = bucket, .causes = last.causes};
    if (last.stack)
        attribute(thread, profile, &key, rest, NULL);
    else
        attribute_to_mark(thread, profile, bucket,
                          bucket == BUCKET_STARTING ? BS_MARK_STARTING : BS_MARK_UNSAMPLED, rest);
}

void bs_thread_reconcile(struct bs_thread *thread, struct bs_wall_profile *profile)
{
    thread->id = thread->totals->thread;
    reconcile_open_wait(thread, profile);
    for (uint32_t bucket = 0; bucket < OFFCPU_BUCKETS; bucket++)
        spread(thread, profile, bucket, reconcile_stackless(thread, profile, bucket));
    profile->room += thread->weights.bytes;
    forget_weights(thread);
    thread->reconciled_wait = thread->totals->sequence;
    free(thread->totals);
    thread->totals = NULL;
    thread->share = !profile->in_snapshot;
}

void bs_thread_sum(const struct bs_thread *thread, double totals[OFFCPU_STATES])
{
    for (uint32_t bucket = 0; bucket < OFFCPU_BUCKETS; bucket++) {
        totals[offcpu_state_of(bucket)] += thread->buckets[bucket].attributed.time;
        totals[OFFCPU_QUEUED] += thread->buckets[bucket].attributed.queued;
    }
}

static void copy_stack(uint32_t *stack, struct bs_table_copy *copy)
{
    *stack = bs_table_copy_item(copy, BS_STACKS, *stack);
}

static void copy_waker(struct bs_waker *waker, struct bs_table_copy *copy)
{
    copy_stack(&waker->stack, copy);
    waker->comm = bs_table_copy_item(copy, BS_STRINGS, waker->comm);
}

void bs_thread_carry_over(struct bs_thread *thread, struct bs_table_copy *copy)
{
    copy_stack(&thread->begin.user, copy);
    copy_stack(&thread->begin.kernel, copy);
    copy_stack(&thread->scan.user, copy);
    copy_stack(&thread->scan.kernel, copy);
    bs_causes_carry_over(&thread->begin.causes, copy);
    bs_causes_carry_over(&thread->scan.causes, copy);
    copy_waker(&thread->wakeup.waker, copy);
    free(thread->chain);
    thread->chain = NULL;
    for (size_t bucket = 0; bucket < OFFCPU_BUCKETS; bucket++) {
        copy_stack(&thread->buckets[bucket].last.stack, copy);
        bs_causes_carry_over(&thread->buckets[bucket].last.causes, copy);
        bs_cause_carry_over(&thread->buckets[bucket].long_cause, copy);
        copy_stack(&thread->buckets[bucket].long_kernel, copy);
        copy_stack(&thread->buckets[bucket].long_user, copy);
    }
    for (struct bs_weight *weight = thread->first_weight; weight; weight = weight->next) {
        copy_stack(&weight->key.stack, copy);
        copy_waker(&weight->key.waker, copy);
        bs_causes_carry_over(&weight->key.causes, copy);
    }
}
