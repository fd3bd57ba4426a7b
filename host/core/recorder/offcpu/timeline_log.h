/*
 * The bytes of a timeline, in blocks. The newest are in memory and the older ones in files that have no name.
 * When both are full the oldest go, since a critical path is walked from the end.
 *
 * Any thread may append while it holds the lock. One thread calls the other functions, which take it.
 */
#ifndef BS_OFFCPU_TIMELINE_LOG_H
#define BS_OFFCPU_TIMELINE_LOG_H

#include <pthread.h>

#include "core/base/array.h"
#include "core/timeline/entries.h"

/* A place in the log: how much was appended before it. */
struct bs_log_position {
    uint64_t bytes, stretches;
};

/* Bytes of one block, which stay valid after the log has dropped it. They can be read on their own. */
struct bs_log_slice {
    struct bs_log_block *block;
    struct bs_wire bytes;
};

struct bs_log_extract {
    BS_ARRAY(struct bs_log_slice) slices;
    uint64_t dropped; /* the stretches at its start that the log no longer had */
};

struct bs_timeline_log {
    pthread_mutex_t lock;
    BS_ARRAY(struct bs_log_block *) blocks; /* oldest first */
    size_t on_disk;                         /* how many of the first are */
    struct bs_log_position end;
    uint64_t clock;

    size_t block_bytes, most_on_disk;
    const char *folder;
    struct bs_error obstacle; /* why a block last had to be dropped */
};

/* Fills a zeroed log. `folder` stays the caller's. */
void bs_timeline_log_init(struct bs_timeline_log *log, size_t memory, uint64_t disk, const char *folder);
void bs_timeline_log_free(struct bs_timeline_log *log);

/* Needs the lock. Returns false if the memory is full. */
bool bs_timeline_log_append(struct bs_timeline_log *log, const struct bs_timeline_entry *entry);

/* Moves blocks out of memory until it is at most half full. */
void bs_timeline_log_make_room(struct bs_timeline_log *log);

/* The present end, at which an extract can begin. */
struct bs_log_position bs_timeline_log_mark(struct bs_timeline_log *log);

/* Drops the blocks that lie wholly before a mark. */
void bs_timeline_log_forget(struct bs_timeline_log *log, struct bs_log_position mark);

/* Fills a zeroed extract with what lies between two marks. It must be freed even after a failure. */
int bs_timeline_log_extract(struct bs_timeline_log *log, struct bs_log_position from,
                            struct bs_log_position until, struct bs_log_extract *extract,
                            struct bs_error *error);
void bs_log_extract_free(struct bs_log_extract *extract);

/* Call it after reading a slice, so that one on disk takes no memory again. */
void bs_log_slice_page_out(const struct bs_log_slice *slice);

/* From any thread. It takes a zeroed slice too. */
void bs_log_slice_release(struct bs_log_slice *slice);

#endif
