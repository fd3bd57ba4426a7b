#include "core/recorder/segments.h"

#include <stdlib.h>
#include <string.h>

#include "core/system/descriptors.h"
#include "core/system/disk_room.h"

/* Each file is a mapping, of which a process can have only so many. */
enum {
    MAX_SEGMENTS = 4096
};

struct segment_usage {
    uint64_t memory, disk;
};

static void add_usage(struct segment_usage *usage, const struct bs_sample_table *table)
{
    usage->memory += table ? bs_sample_table_bytes(table) : 0;
    usage->disk += table ? table->disk_bytes : 0;
}

static struct segment_usage usage_of(const struct bs_segments *segments)
{
    struct segment_usage usage = {0};
    for (size_t i = 0; i < segments->list.count; i++) {
        const struct bs_segment *segment = &segments->list.items[i];
        add_usage(&usage, segment->whole.table);
        if (segment->interval.table != segment->whole.table)
            add_usage(&usage, segment->interval.table);
    }
    return usage;
}

/* An empty file that may take `bytes`; or -1, with the reason in `obstacle`. */
static int open_file(struct bs_segments *segments, size_t bytes)
{
    struct bs_error *obstacle = &segments->obstacle;
    if (usage_of(segments).disk + bytes > segments->max_disk)
        return bs_fail(obstacle, BS_LIMIT, "the ceiling on disk space (--disk) is reached");
    return bs_disk_open_nameless(segments->folder, bytes, obstacle);
}

bool bs_segments_have_room(struct bs_segments *segments, size_t bytes)
{
    if (segments->list.count == MAX_SEGMENTS) {
        bs_fail(&segments->obstacle, BS_LIMIT, "it has filled %d times", MAX_SEGMENTS);
        return false;
    }
    uint64_t memory = usage_of(segments).memory;
    if (memory + bytes <= segments->max_memory)
        return true;
    int fd = memory <= segments->max_memory ? open_file(segments, bytes) : -1;
    bool has_room = fd >= 0;
    bs_close(&fd);
    return has_room;
}

/* `table` is the latest in the list. */
static void spill_if_needed(struct bs_segments *segments, struct bs_sample_table *table)
{
    if (usage_of(segments).memory <= segments->max_memory)
        return;
    int fd = open_file(segments, bs_sample_table_bytes(table));
    if (fd >= 0)
        bs_sample_table_move_to_disk(table, fd, &segments->obstacle);
    bs_close(&fd);
}

static void release(struct bs_segment *segment)
{
    bs_sample_table_release(segment->whole.table);
    bs_sample_table_release(segment->interval.table);
}

static int fill_segment(struct bs_segments *segments, struct bs_segment *segment,
                        const struct bs_stack_table *table, struct bs_error *error)
{
    if (bs_export_table(table, false, &segment->whole, error) < 0)
        return -1;
    spill_if_needed(segments, segment->whole.table);
    if (!table->has_interval) {
        segment->interval = segment->whole;
        bs_sample_table_share(segment->whole.table);
        return 0;
    }
    if (bs_export_table(table, true, &segment->interval, error) < 0)
        return -1;
    spill_if_needed(segments, segment->interval.table);
    return 0;
}

int bs_segments_add(struct bs_segments *segments, const struct bs_stack_table *table,
                    const struct bs_checkpoint *end, struct bs_error *error)
{
    struct bs_segment *segment = BS_PUSH(&segments->list, error);
    if (!segment)
        return -1;
    segment->end = *end;
    if (fill_segment(segments, segment, table, error) == 0)
        return 0;
    bs_segments_drop_newest(segments);
    return -1;
}

void bs_segments_drop_newest(struct bs_segments *segments)
{
    release(&segments->list.items[--segments->list.count]);
}

void bs_segments_drop_oldest(struct bs_segments *segments)
{
    struct bs_segment *items = segments->list.items;
    release(&items[0]);
    memmove(items, items + 1, --segments->list.count * sizeof(*items));
}

void bs_segments_begin_interval(struct bs_segments *segments)
{
    for (size_t i = 0; i < segments->list.count; i++) {
        bs_sample_table_release(segments->list.items[i].interval.table);
        segments->list.items[i].interval = (struct bs_export){0};
    }
}

void bs_segments_free(struct bs_segments *segments)
{
    while (segments->list.count)
        bs_segments_drop_newest(segments);
    free(segments->list.items);
    free(segments->folder);
}
