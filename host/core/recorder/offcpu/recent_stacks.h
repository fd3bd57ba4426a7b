/*
 * The last stack of each account, beyond the end of a set of books. A thread that changes its name all the
 * time has many sets, most of them too short to be sampled. Those borrow from a set that was.
 */
#ifndef BS_OFFCPU_RECENT_STACKS_H
#define BS_OFFCPU_RECENT_STACKS_H

#include "core/recorder/offcpu/thread.h"

enum {
    BS_RECENT_SLOTS = 1024
};

/* A zeroed value is empty. Its stacks belong to the sheet's table. */
struct bs_recent_stacks {
    struct bs_recent_slot {
        uint64_t key;
        const struct bs_stack *last[OFFCPU_ACCOUNTS];
    } slots[BS_RECENT_SLOTS];
};

void bs_recent_stacks_note(struct bs_recent_stacks *recent, const struct bs_thread *thread);

/* Fills the accounts that have no stack: from under the same name if it can, and otherwise from under any. */
void bs_recent_stacks_lend(struct bs_recent_stacks *recent, struct bs_thread *thread);

#endif
