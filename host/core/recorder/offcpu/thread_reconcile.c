/* Compares a thread's attributed time with the kernel's totals, and divides the remainder among its stacks.
 */
#include <math.h>
#include <stdlib.h>

#include "core/recorder/offcpu/thread_attribution.h"

void bs_thread_receive(struct bs_thread *thread, const struct bs_wall_profile *profile,
                       struct offcpu_totals *totals)
{
    free(thread->totals);
    thread->totals = totals;
    double unattributed = 0;
    for (size_t i = 0; i < OFFCPU_BUCKETS; i++)
        unattributed += bs_amount_length(
            bs_amount_remainder(bs_amount_of(&totals->buckets[i].all), thread->buckets[i].attributed));
    thread->share = 1;
    if (profile->in_snapshot && totals->until > profile->snapshot_at && unattributed > 0)
        thread->share = fmax(1 - (double)(totals->until - profile->snapshot_at) / unattributed, 0);
}

static void attribute_to_mark(struct bs_thread *thread, struct bs_wall_profile *profile, uint32_t bucket,
                              enum bs_mark mark, struct bs_amount amount)
{
    static const struct bs_amount unknown;
    struct bs_weight_key key = {.stack = profile->table->marks[mark], .bucket = bucket};
    bs_thread_attribute(thread, profile, &key, amount, mark == BS_MARK_LOST ? NULL : &unknown);
}

/* Takes up to `length` nanoseconds out of `rest`, in its own proportions. */
static struct bs_amount take(struct bs_amount *rest, double length)
{
    struct bs_amount part =
        bs_amount_scaled(*rest, length > 0 ? fmin(length / bs_amount_length(*rest), 1) : 0);
    *rest = bs_amount_plus(*rest, part, -1);
    return part;
}

/* Attributes the time that was filtered or lost, and returns the remainder for the samples to divide. */
static struct bs_amount reconcile_stackless(struct bs_thread *thread, struct bs_wall_profile *profile,
                                            uint32_t index)
{
    const struct offcpu_bucket *bucket = &thread->totals->buckets[index];
    __auto_type own = &thread->buckets[index];
    struct bs_amount rest = bs_amount_remainder(bs_amount_of(&bucket->all), own->attributed);
    struct bs_amount brief = bs_amount_remainder(bs_amount_of(&bucket->brief), bs_amount_of(&own->brief));
    double lost = (double)(bucket->lost - own->lost);
    own->brief = bucket->brief;
    own->lost = bucket->lost;

    brief = (struct bs_amount){fmin(brief.time, rest.time), fmin(brief.queued, rest.queued),
                               fmin(brief.count, rest.count)};
    attribute_to_mark(thread, profile, index, BS_MARK_FILTERED, brief);
    rest = bs_amount_plus(rest, brief, -1);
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
        sum = bs_amount_plus(sum, weight->amount, weight->key.bucket == bucket);
    for (struct bs_weight *weight = thread->first_weight; weight; weight = weight->next) {
        if (weight->key.bucket != bucket)
            continue;
        double by_count = weight->amount.count / sum.count;
        struct bs_amount part = {rest.time * ratio(weight->amount.time, sum.time, by_count),
                                 rest.queued * ratio(weight->amount.queued, sum.queued, by_count),
                                 rest.count * by_count};
        bs_thread_attribute(thread, profile, &weight->key, part, NULL);
    }
    if (sum.count > 0)
        return;
    struct bs_last_wait last = thread->buckets[bucket].last;
    struct bs_weight_key key = {.stack = last.stack, .bucket = bucket, .causes = last.causes};
    if (last.stack)
        bs_thread_attribute(thread, profile, &key, rest, NULL);
    else
        attribute_to_mark(thread, profile, bucket,
                          bucket == BUCKET_STARTING ? BS_MARK_STARTING : BS_MARK_UNSAMPLED, rest);
}

void bs_thread_reconcile(struct bs_thread *thread, struct bs_wall_profile *profile)
{
    thread->id = thread->totals->thread;
    bs_thread_reconcile_open_wait(thread, profile);
    for (uint32_t bucket = 0; bucket < OFFCPU_BUCKETS; bucket++)
        spread(thread, profile, bucket, reconcile_stackless(thread, profile, bucket));
    profile->room += thread->weights.bytes;
    bs_thread_forget_weights(thread);
    thread->reconciled_wait = thread->totals->sequence;
    free(thread->totals);
    thread->totals = NULL;
    thread->share = !profile->in_snapshot;
}
