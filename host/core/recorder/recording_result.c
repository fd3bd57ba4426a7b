#include "core/recorder/recording_result.h"

#include <stdlib.h>
#include <sys/param.h>

static int add_export(struct bs_recording_result *result, const struct bs_export *export,
                      struct bs_error *error)
{
    if (!export->table)
        return 0;
    struct bs_sample_table **slot = BS_PUSH(&result->tables, error);
    if (!slot)
        return -1;
    *slot = bs_sample_table_share(export->table);
    result->total += export->total;
    result->lost += export->lost;
    result->truncated += export->truncated;
    return 0;
}

int bs_result_add_tables(struct bs_recording_result *result, const struct bs_segments *segments,
                         const struct bs_stack_table *table, bool is_interval, struct bs_error *error)
{
    for (size_t i = 0; i < segments->list.count; i++) {
        const struct bs_segment *segment = &segments->list.items[i];
        if (add_export(result, is_interval ? &segment->interval : &segment->whole, error) < 0)
            return -1;
    }
    struct bs_export latest;
    if (bs_export_table(table, is_interval, &latest, error) < 0)
        return -1;
    int added = add_export(result, &latest, error);
    bs_sample_table_release(latest.table);
    return added;
}

static void add_wait(struct bs_recording_result *result, struct bs_table_copy *copy, struct bs_row_key key,
                     struct bs_result_wait wait)
{
    bs_row_key_copy(&key, copy);
    struct bs_table_sample sample = {.stack = key.stack, .waker_stack = key.waker_stack};
    struct bs_result_wait *slot = NULL;
    struct bs_error ignored;
    if ((sample.labels = bs_sample_table_intern(copy->to, BS_LABELS, &key.labels)) &&
        (wait.sample = bs_sample_table_intern(copy->to, BS_SAMPLES, &sample)) &&
        (slot = BS_PUSH(&result->waits, &ignored)))
        *slot = wait;
    copy->failed |= !slot;
}

int bs_result_add_waits(struct bs_recording_result *result, const struct bs_wall_profile *profile,
                        struct bs_error *error)
{
    if (!result->began || !profile->waits.count)
        return 0;
    struct bs_table_copy copy;
    if (!(result->wait_keys = bs_sample_table_open(error)) ||
        bs_table_copy_begin(&copy, profile->table->samples, result->wait_keys, error) < 0)
        return -1;
    for (size_t i = 0; i < profile->waits.count; i++) {
        const struct bs_long_wait *wait = &profile->waits.items[i];
        struct bs_result_wait part = {.begin = MAX(wait->begin, result->began),
                                      .end = MIN(wait->end, profile->snapshot_at)};
        part.unfinished = wait->unfinished || part.begin > wait->begin || part.end < wait->end;
        if (!wait->late && part.begin < part.end)
            add_wait(result, &copy, wait->key, part);
    }
    return bs_table_copy_end(&copy, error);
}

int bs_result_add_timeline(struct bs_recording_result *result, struct bs_timeline_recorder *timeline,
                           const struct bs_checkpoint *from, const struct bs_checkpoint *until,
                           struct bs_error *error)
{
    if (!from->time)
        return 0;
    /* No path leads across the time in which a session was stopped. */
    result->timeline_from = MAX(from->time, timeline->started_at);
    result->timeline_until = until->time;
    result->timeline_obstacle = timeline->log.obstacle;
    return bs_timeline_log_extract(&timeline->log, bs_timeline_position(from), bs_timeline_position(until),
                                   &result->timeline, error);
}

void bs_result_free(struct bs_recording_result *result)
{
    bs_log_extract_free(&result->timeline);
    for (size_t i = 0; i < result->tables.count; i++)
        bs_sample_table_release(result->tables.items[i]);
    free(result->tables.items);
    bs_sample_table_release(result->wait_keys);
    free(result->waits.items);
    bs_process_list_free(&result->processes);
    bs_late_names_free(&result->late_names);
    bs_kept_spans_free(&result->spans);
}
