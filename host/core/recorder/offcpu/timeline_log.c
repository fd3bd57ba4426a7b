#include "core/recorder/offcpu/timeline_log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "core/system/descriptors.h"
#include "core/system/disk_room.h"

enum {
    BLOCKS_IN_MEMORY = 8,
    LARGEST_BLOCK = 8 << 20,
    /* Each file is a mapping, of which a process can have only so many. */
    MOST_FILES = 16384
};

struct bs_log_block {
    unsigned users;
    bool is_on_disk;
    struct bs_log_position start;
    size_t size;
    uint8_t *bytes;
};

void bs_timeline_log_init(struct bs_timeline_log *log, size_t memory, uint64_t disk, const char *folder)
{
    pthread_mutex_init(&log->lock, NULL);
    log->block_bytes = MIN(memory / BLOCKS_IN_MEMORY, (size_t)LARGEST_BLOCK);
    log->most_on_disk = MIN(disk / log->block_bytes, (uint64_t)MOST_FILES);
    log->folder = folder;
}

static void release(struct bs_log_block *block)
{
    if (!block || __atomic_sub_fetch(&block->users, 1, __ATOMIC_ACQ_REL))
        return;
    if (block->is_on_disk)
        munmap(block->bytes, block->size);
    free(block);
}

void bs_timeline_log_free(struct bs_timeline_log *log)
{
    for (size_t i = 0; i < log->blocks.count; i++)
        release(log->blocks.items[i]);
    free(log->blocks.items);
    pthread_mutex_destroy(&log->lock);
}

/* The newest block, with room for an entry and a mark after it; or NULL. */
static struct bs_log_block *open_block(struct bs_timeline_log *log)
{
    struct bs_log_block *block = log->blocks.count ? log->blocks.items[log->blocks.count - 1] : NULL;
    if (block && block->size + BS_LONGEST_ENTRY < log->block_bytes)
        return block;
    if (log->blocks.count - log->on_disk == BLOCKS_IN_MEMORY ||
        !(block = malloc(sizeof(*block) + log->block_bytes)))
        return NULL;
    struct bs_error ignored;
    struct bs_log_block **place = BS_PUSH(&log->blocks, &ignored);
    if (!place) {
        free(block);
        return NULL;
    }
    *block = (struct bs_log_block){.users = 1, .start = log->end, .bytes = (uint8_t *)(block + 1)};
    log->clock = 0;
    return *place = block;
}

static void write_entry(struct bs_timeline_log *log, struct bs_log_block *block,
                        const struct bs_timeline_entry *entry)
{
    block->size = bs_timeline_entry_write(block->bytes + block->size, entry, &log->clock) - block->bytes;
    log->end.bytes = block->start.bytes + block->size;
    log->end.stretches += entry->kind == BS_ENTRY_STRETCH;
}

bool bs_timeline_log_append(struct bs_timeline_log *log, const struct bs_timeline_entry *entry)
{
    struct bs_log_block *block = open_block(log);
    if (block)
        write_entry(log, block, entry);
    return block;
}

struct bs_log_position bs_timeline_log_mark(struct bs_timeline_log *log)
{
    pthread_mutex_lock(&log->lock);
    if (log->clock)
        write_entry(log, log->blocks.items[log->blocks.count - 1],
                    &(struct bs_timeline_entry){.kind = BS_ENTRY_RESTART});
    struct bs_log_position end = log->end;
    pthread_mutex_unlock(&log->lock);
    return end;
}

/* NULL unless so many blocks follow it. Then it no longer changes. */
static struct bs_log_block *block_at(struct bs_timeline_log *log, size_t index, size_t followers)
{
    pthread_mutex_lock(&log->lock);
    struct bs_log_block *block = index + followers < log->blocks.count ? log->blocks.items[index] : NULL;
    pthread_mutex_unlock(&log->lock);
    return block;
}

static void drop_oldest(struct bs_timeline_log *log)
{
    pthread_mutex_lock(&log->lock);
    struct bs_log_block **blocks = log->blocks.items, *oldest = blocks[0];
    memmove(blocks, blocks + 1, --log->blocks.count * sizeof(void *));
    log->on_disk -= oldest->is_on_disk;
    pthread_mutex_unlock(&log->lock);
    release(oldest);
}

static void *write_to_disk(struct bs_timeline_log *log, const struct bs_log_block *block)
{
    struct bs_error *obstacle = &log->obstacle;
    if (log->on_disk == log->most_on_disk) {
        bs_fail(obstacle, BS_LIMIT, "the ceiling on disk space (--disk) is reached");
        return NULL;
    }
    int fd = bs_disk_open_nameless(log->folder, block->size, obstacle);
    if (fd < 0)
        return NULL;
    void *at = MAP_FAILED;
    if (bs_disk_write(fd, block->bytes, block->size) < 0 ||
        (at = mmap(NULL, block->size, PROT_READ, MAP_SHARED, fd, 0)) == MAP_FAILED)
        bs_fail_errno(obstacle, errno, "cannot write in %s", log->folder);
    bs_close(&fd);
    return at == MAP_FAILED ? NULL : at;
}

/* A result may be reading the block, so a new one takes its place. */
static bool move_to_disk(struct bs_timeline_log *log, struct bs_log_block *block)
{
    struct bs_log_block *moved = malloc(sizeof(*moved));
    void *bytes = moved ? write_to_disk(log, block) : NULL;
    if (!bytes) {
        if (!moved)
            bs_fail_memory(&log->obstacle);
        free(moved);
        return false;
    }
    *moved = (struct bs_log_block){1, true, block->start, block->size, bytes};
    pthread_mutex_lock(&log->lock);
    log->blocks.items[log->on_disk++] = moved;
    pthread_mutex_unlock(&log->lock);
    release(block);
    return true;
}

void bs_timeline_log_make_room(struct bs_timeline_log *log)
{
    struct bs_log_block *block;
    while ((block = block_at(log, log->on_disk, BLOCKS_IN_MEMORY / 2)))
        if (!move_to_disk(log, block))
            drop_oldest(log);
}

void bs_timeline_log_forget(struct bs_timeline_log *log, struct bs_log_position mark)
{
    const struct bs_log_block *block;
    while ((block = block_at(log, 0, 1)) && block->start.bytes + block->size <= mark.bytes)
        drop_oldest(log);
}

static int add_slice(struct bs_log_extract *extract, struct bs_log_block *block, uint64_t from,
                     uint64_t until, struct bs_error *error)
{
    uint64_t start = block->start.bytes;
    from = MAX(from, start);
    until = MIN(until, start + block->size);
    if (from >= until)
        return 0;
    struct bs_log_slice *slice = BS_PUSH(&extract->slices, error);
    if (!slice)
        return -1;
    __atomic_add_fetch(&block->users, 1, __ATOMIC_RELAXED);
    *slice = (struct bs_log_slice){block, {block->bytes + (from - start), block->bytes + (until - start)}};
    return 0;
}

int bs_timeline_log_extract(struct bs_timeline_log *log, struct bs_log_position from,
                            struct bs_log_position until, struct bs_log_extract *extract,
                            struct bs_error *error)
{
    int result = 0;
    pthread_mutex_lock(&log->lock);
    uint64_t gone = log->blocks.count ? MIN(log->blocks.items[0]->start.stretches, until.stretches) : 0;
    extract->dropped = gone > from.stretches ? gone - from.stretches : 0;
    for (size_t i = 0; i < log->blocks.count && result == 0; i++)
        result = add_slice(extract, log->blocks.items[i], from.bytes, until.bytes, error);
    pthread_mutex_unlock(&log->lock);
    return result;
}

void bs_log_extract_free(struct bs_log_extract *extract)
{
    for (size_t i = 0; i < extract->slices.count; i++)
        bs_log_slice_release(&extract->slices.items[i]);
    free(extract->slices.items);
}

void bs_log_slice_page_out(const struct bs_log_slice *slice)
{
    if (slice->block->is_on_disk)
        madvise(slice->block->bytes, slice->block->size, MADV_DONTNEED);
}

void bs_log_slice_release(struct bs_log_slice *slice)
{
    release(slice->block);
}
