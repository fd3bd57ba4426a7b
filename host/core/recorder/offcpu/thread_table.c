#include "core/recorder/offcpu/thread_table.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(offsetof(struct bs_thread, id.serial) == 0, "a thread begins with its key");

static void drop(struct bs_thread_table *threads, struct bs_thread *thread)
{
    threads->profile->room += thread->weights.bytes;
    bs_thread_clear(thread);
    bs_hash_table_remove(&threads->by_serial, thread, sizeof(*thread));
}

void bs_thread_table_clear(struct bs_thread_table *threads)
{
    struct bs_thread *thread;
    BS_HASH_TABLE_FOR_EACH (&threads->by_serial, thread)
        drop(threads, thread);
    bs_hash_table_free(&threads->by_serial);
    free(threads->received.items);
    threads->received = (__typeof__(threads->received)){0};
}

struct bs_thread *bs_thread_table_find(const struct bs_thread_table *threads, uint64_t serial)
{
    return bs_hash_table_find(&threads->by_serial, &serial, sizeof(serial));
}

static struct bs_thread *thread_of(struct bs_thread_table *threads, const struct offcpu_thread *id,
                                   uint64_t time, struct bs_error *error)
{
    struct bs_thread *thread = bs_thread_table_find(threads, id->serial);
    if (thread)
        return thread;
    size_t extra = sizeof(*thread) - sizeof(id->serial);
    thread = bs_hash_table_add(&threads->by_serial, &id->serial, sizeof(id->serial), extra, SIZE_MAX);
    if (!thread) {
        bs_fail_memory(error);
        return NULL;
    }
    thread->id = *id;
    thread->first_seen = time;
    thread->share = !threads->profile->in_snapshot || time <= threads->profile->snapshot_at;
    bs_cgroup_names_find(threads->profile->cgroups, id->cgroup);
    return thread;
}

int bs_thread_table_find_for_record(struct bs_thread_table *threads, const struct offcpu_record *record,
                                    struct bs_thread **found, struct bs_error *error)
{
    struct bs_thread *thread = thread_of(threads, &record->thread, record->time, error);
    if (!thread)
        return -1;
    const struct offcpu_totals *totals = thread->totals;
    bool after_totals = totals && record->wait + (record->kind == RECORD_END) > totals->sequence;
    if (after_totals && totals->status != TOTALS_CLOSED)
        bs_thread_reconcile(thread, threads->profile);
    thread->id = record->thread;
    *found = record->wait < thread->reconciled_wait ? NULL : thread;
    return 0;
}

int bs_thread_table_receive(struct bs_thread_table *threads, const struct offcpu_totals *totals,
                            struct bs_error *error)
{
    struct bs_thread *thread = thread_of(threads, &totals->thread, 0, error);
    if (!thread)
        return -1;
    thread->last_snapshot = threads->profile->snapshot_at;
    threads->inconsistent += totals->status == TOTALS_INCONSISTENT && !thread->totals;
    bool stale =
        thread->totals && totals->status != TOTALS_CLOSED && totals->sequence <= thread->totals->sequence;
    if (totals->status == TOTALS_INCONSISTENT || stale)
        return 0;

    struct offcpu_totals *copy = malloc(sizeof(*copy));
    if (!copy)
        return bs_fail_memory(error);
    if (!thread->totals) {
        struct bs_thread **place = BS_PUSH(&threads->received, error);
        if (!place) {
            free(copy);
            return -1;
        }
        *place = thread;
    }
    *copy = *totals;
    bs_thread_receive(thread, threads->profile, copy);
    return 0;
}

void bs_thread_table_reconcile(struct bs_thread_table *threads)
{
    for (size_t i = 0; i < threads->received.count; i++)
        bs_recent_stacks_remember(&threads->recent, threads->received.items[i]);
    for (size_t i = 0; i < threads->received.count; i++) {
        struct bs_thread *thread = threads->received.items[i];
        if (!thread->totals)
            continue;
        bool closed = thread->totals->status == TOTALS_CLOSED;
        bs_recent_stacks_fill(&threads->recent, thread);
        bs_thread_reconcile(thread, threads->profile);
        if (closed)
            drop(threads, thread);
    }
    threads->received.count = 0;
}

void bs_thread_table_reconcile_lost(struct bs_thread_table *threads, const uint64_t unsaved[OFFCPU_STATES],
                                    uint64_t lost_threads)
{
    struct bs_wall_profile *profile = threads->profile;
    struct bs_thread *thread;
    BS_HASH_TABLE_FOR_EACH (&threads->by_serial, thread) {
        if (lost_threads && thread->last_snapshot != profile->snapshot_at &&
            thread->first_seen <= profile->snapshot_at) {
            bs_thread_sum(thread, threads->unsaved_attributed);
            drop(threads, thread);
        }
    }
    threads->lost_threads = lost_threads;
    for (enum offcpu_state state = 0; state < OFFCPU_STATES; state++) {
        double rest = (double)unsaved[state] - threads->unsaved_attributed[state];
        if (rest <= 0)
            continue;
        bs_wall_profile_add(profile,
                            &(struct bs_wall_entry){
                                .stack = profile->table->marks[BS_MARK_LOST], .state = state, .total = rest},
                            1);
        threads->unsaved_attributed[state] += rest;
    }
}

void bs_thread_table_end_snapshot(struct bs_thread_table *threads)
{
    if (!threads->profile->in_snapshot)
        return;
    bs_wall_profile_end_snapshot(threads->profile);
    struct bs_thread *thread;
    BS_HASH_TABLE_FOR_EACH (&threads->by_serial, thread)
        thread->share = 1;
}

void bs_thread_table_carry_over(struct bs_thread_table *threads, uint64_t since, struct bs_table_copy *copy)
{
    bs_wall_profile_carry_over(threads->profile, since, copy);
    struct bs_thread *thread;
    BS_HASH_TABLE_FOR_EACH (&threads->by_serial, thread)
        bs_thread_carry_over(thread, copy);
    memset(&threads->recent, 0, sizeof(threads->recent));
}
