#include "core/timeline/slices.h"

#include <stdio.h>
#include <sys/param.h>

struct timed_part {
    const struct bs_stretch *stretch;
    enum offcpu_state state;
    uint64_t begin, end;
};

/* Each stretch has two parts, before and after its wake-up. Either may be empty. */
struct part_cursor {
    const struct bs_thread_history *thread;
    struct bs_time_range range;
    size_t next;
};

static struct part_cursor cursor_of(const struct bs_sample_index *index, uint32_t id,
                                    struct bs_time_range range)
{
    const struct bs_thread_history *thread = &BS_HISTORY_THREADS(index->history)[id];
    size_t earlier = bs_history_count_before(thread, range.from);
    return (struct part_cursor){thread, range, earlier ? 2 * (earlier - 1) : 0};
}

static bool next_part(struct part_cursor *cursor, struct timed_part *part)
{
    while (cursor->next < 2 * cursor->thread->stretches.count) {
        const struct bs_stretch *stretch = &cursor->thread->stretches.items[cursor->next / 2];
        bool is_woken = cursor->next++ % 2;
        if (stretch->begin >= cursor->range.until)
            return false;
        bool is_queued = is_woken && bs_bucket_blocks(stretch->bucket);
        *part = (struct timed_part){
            .stretch = stretch,
            .state = is_queued ? OFFCPU_QUEUED : offcpu_state_of(stretch->bucket),
            .begin = MAX(is_woken ? stretch->woken : stretch->begin, cursor->range.from),
            .end = MIN(is_woken ? stretch->end : stretch->woken, cursor->range.until),
        };
        if (part->begin < part->end && stretch->ending != ENDING_UNSEEN)
            return true;
    }
    return false;
}

static void add_part(struct bs_slice *slice, const struct timed_part *part)
{
    uint64_t length = part->end - part->begin;
    if (part->state == OFFCPU_RUNNING)
        slice->running += length;
    else if (bs_state_is_runnable(part->state))
        slice->runnable += length;
    else
        slice->blocked += length;
    if (!slice->parts++)
        slice->begin = part->begin;
    slice->end = part->end;
}

static void describe(const struct bs_sample_index *index, uint32_t tid, struct bs_slice *slice,
                     const struct timed_part *last)
{
    slice->thread = bs_history_identity(index->history, tid, last->stretch);
    if (slice->parts > 1 || !slice->blocked)
        return;
    slice->ending = last->stretch->ending;
    slice->waker = bs_history_waker(index->history, last->stretch);
    const struct bs_table_labels *labels = bs_sample_index_own_labels(index, tid, last->stretch, last->state);
    if (labels && labels->cause)
        snprintf(slice->cause, sizeof(slice->cause), "%s",
                 bs_sample_table_string(index->table, labels->cause, NULL));
}

struct bs_slice bs_slice_of_thread(const struct bs_sample_index *index, uint32_t id,
                                   struct bs_time_range range)
{
    struct part_cursor cursor = cursor_of(index, id, range);
    struct bs_slice whole = {0};
    struct timed_part part, last = {0};
    for (; next_part(&cursor, &part); last = part)
        add_part(&whole, &part);
    if (last.stretch)
        describe(index, cursor.thread->tid, &whole, &last);
    return whole;
}

static bool can_join(const struct bs_slice *slice, const struct timed_part *part, uint64_t grain)
{
    return part->end - part->begin < grain && slice->end - slice->begin < grain &&
           part->begin - slice->begin < grain;
}

size_t bs_slices_of_thread(const struct bs_sample_index *index, uint32_t id, struct bs_time_range range,
                           struct bs_slice *slices, size_t most)
{
    struct bs_slice whole = bs_slice_of_thread(index, id, range);
    /* Any two neighbours that are not joined cover a grain, which bounds their number. */
    uint64_t grain = whole.parts <= most ? 0 : (whole.end - whole.begin) / (most / 2 - 1) + 1;
    struct part_cursor cursor = cursor_of(index, id, range);
    struct timed_part part, last = {0};
    size_t count = 0;
    for (; next_part(&cursor, &part); last = part) {
        if (!count || (count < most && !can_join(&slices[count - 1], &part, grain))) {
            if (count)
                describe(index, cursor.thread->tid, &slices[count - 1], &last);
            slices[count++] = (struct bs_slice){0};
        }
        add_part(&slices[count - 1], &part);
    }
    if (count)
        describe(index, cursor.thread->tid, &slices[count - 1], &last);
    return count;
}
