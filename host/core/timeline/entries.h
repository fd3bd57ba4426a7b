/*
 * The entries of a timeline, and the bytes that a recording stores for them; see docs/recording-format.md.
 * Times are nanoseconds on the kernel's monotonic clock. A thread has a new serial for each name, cgroup and
 * program.
 */
#ifndef BS_TIMELINE_ENTRIES_H
#define BS_TIMELINE_ENTRIES_H

#include <stdbool.h>

#include "core/base/varint.h"
#include "offcpu.h"

enum bs_entry_kind {
    BS_ENTRY_RESTART, /* the bytes after it can be read without those before */
    BS_ENTRY_STRETCH,
    BS_ENTRY_THREAD,
    BS_ENTRY_OWN_STACK,
    BS_ENTRY_SHARE,
};

enum {
    BS_LONGEST_ENTRY = 96
};

struct bs_thread_entry {
    uint32_t serial;
    struct timeline_waker id;
};

/* The stack of the wait that ended at `end`, with its cause while blocked and while runnable. */
struct bs_own_stack_entry {
    uint32_t serial;
    uint64_t end;
    uint64_t blocked, runnable; /* fingerprints */
};

/* The time that one stack and cause has, of those waits in a bucket that have no stack of their own. */
struct bs_share_entry {
    uint32_t serial;
    uint8_t bucket;
    bool is_runnable;
    uint64_t fingerprint, time;
};

struct bs_timeline_entry {
    enum bs_entry_kind kind;
    union {
        struct timeline_stretch stretch;
        struct bs_thread_entry thread;
        struct bs_own_stack_entry own_stack;
        struct bs_share_entry share;
    };
};

static inline bool bs_bucket_blocks(uint32_t bucket)
{
    return bucket >= BUCKET_UNINTERRUPTIBLE;
}

/* Times are stored as differences. `clock` holds the last one, and starts at 0. */

/* Returns the place after the entry. */
uint8_t *bs_timeline_entry_write(uint8_t *at, const struct bs_timeline_entry *entry, uint64_t *clock);

/* Returns false if the bytes are malformed or end too soon. */
bool bs_timeline_entry_read(struct bs_wire *wire, struct bs_timeline_entry *entry, uint64_t *clock);

#endif
