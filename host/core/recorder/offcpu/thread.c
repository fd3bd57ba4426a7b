#include "core/recorder/offcpu/thread.h"

#include <stdlib.h>

#include "core/recorder/offcpu/thread_attribution.h"

void bs_thread_forget_weights(struct bs_thread *thread)
{
    bs_hash_table_free(&thread->weights);
    thread->first_weight = NULL;
}

void bs_thread_clear(struct bs_thread *thread)
{
    bs_thread_forget_weights(thread);
    free(thread->totals);
    free(thread->blocked);
    free(thread->chain);
}

struct bs_wall_entry bs_thread_entry(const struct bs_thread *thread, const struct bs_weight_key *key)
{
    return (struct bs_wall_entry){
        .thread = &thread->id,
        .stack = key->stack,
        .waker = key->waker,
        .causes = key->causes,
        .state = offcpu_state_of(key->bucket),
    };
}

void bs_thread_attribute(struct bs_thread *thread, struct bs_wall_profile *profile,
                         const struct bs_weight_key *key, struct bs_amount amount,
                         const struct bs_amount *whole)
{
    thread->buckets[key->bucket].attributed =
        bs_amount_plus(thread->buckets[key->bucket].attributed, amount, 1);
    struct bs_wall_entry entry = bs_thread_entry(thread, key);
    entry.bucket = key->bucket;
    entry.total = amount.time;
    entry.count = amount.count;
    entry.longest = whole ? whole->time : 0;
    entry.estimated = !whole && amount.count > 0;
    bs_wall_profile_add(profile, &entry, thread->share);
    entry.state = OFFCPU_QUEUED;
    entry.total = amount.queued;
    entry.longest = whole ? whole->queued : 0;
    bs_wall_profile_add(profile, &entry, thread->share);
}

void bs_thread_add_weight(struct bs_thread *thread, struct bs_wall_profile *profile, struct bs_weight_key key,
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
    weight->amount = bs_amount_plus(weight->amount, amount, 1);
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
