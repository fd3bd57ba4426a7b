/*
 * Remembers the last stack of each wait bucket after a thread's totals have been closed. A thread that
 * renames itself constantly starts new totals each time, and most of those get no sample. They use these
 * stacks.
 */
#ifndef BS_OFFCPU_RECENT_STACKS_H
#define BS_OFFCPU_RECENT_STACKS_H

#include "core/recorder/offcpu/thread.h"

enum {
    BS_RECENT_SLOTS = 1024
};

/* A zeroed value is empty. Its stacks belong to the profile's stack table. */
struct bs_recent_stacks {
    struct bs_recent_slot {
        uint64_t key;
        struct bs_last_wait last[OFFCPU_BUCKETS];
    } slots[BS_RECENT_SLOTS];
};

void bs_recent_stacks_remember(struct bs_recent_stacks *recent, const struct bs_thread *thread);

/* Gives a stack to each bucket that has none, preferring one that the thread had under the same name. */
void bs_recent_stacks_fill(struct bs_recent_stacks *recent, struct bs_thread *thread);

#endif
