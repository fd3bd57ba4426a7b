/*
 * Gives a wait to the thread that ended it. A wait is attributed before that is known if a snapshot comes
 * first, or if a timeout ends it and the thread just waits again. Such parts form a chain, which is
 * attributed anew when a thread ends it.
 */
#ifndef BS_OFFCPU_WAKER_CREDIT_H
#define BS_OFFCPU_WAKER_CREDIT_H

#include "core/recorder/offcpu/wake_source.h"
#include "core/recorder/offcpu/wall_profile.h"

/* Who ended a wait. The waker has a stack only with the option `wakers`. */
struct bs_wakeup {
    uint64_t wait;
    enum bs_wake_source source;
    struct bs_waker waker;
};

/* A wait with its own stack, up to its end or to a snapshot. */
struct bs_wait_part {
    struct bs_wall_entry entry; /* `total` and `count` are what is newly attributed, in the entry's state */
    uint64_t wait, begin, end;
    uint64_t span; /* the tag of the span that it is in, or 0 */
    bool goes_on;
};

/* free() releases one. Its ids are those of the stack table, so it does not outlive a renewal. */
struct bs_wait_chain;

/* Names the waker in the entry of a wait that has ended, and in its cause if that names nobody. */
void bs_waker_credit_wait(struct bs_wall_profile *profile, struct bs_wall_entry *entry,
                          const struct bs_wakeup *wakeup);

/* Call it for each part of a thread, in order. `*place` may be NULL, and `wakeup` is the thread's latest. */
void bs_waker_credit_chain(struct bs_wait_chain **place, struct bs_wall_profile *profile,
                           const struct bs_wait_part *part, const struct bs_wakeup *wakeup);

#endif
