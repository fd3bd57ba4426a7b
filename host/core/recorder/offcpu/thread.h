/*
 * One thread's account with the table: which of the time in its books has gone to which stack. Waits that
 * were reported go to their own stacks exactly. Settling spreads the rest by the samples' weights.
 */
#ifndef BS_OFFCPU_THREAD_H
#define BS_OFFCPU_THREAD_H

#include "core/base/hash_table.h"
#include "core/recorder/offcpu/wall_profile.h"

/* Nanoseconds in an account's own state, nanoseconds queued, and waits. */
struct bs_amount {
    double time, queued, count;
};

/* Stacks that were taken during one wait. */
struct bs_sighting {
    uint64_t wait;
    const struct bs_stack *kernel, *user;
};

struct bs_thread {
    struct offcpu_thread id;
    size_t position;     /* in the ledger's list */
    uint64_t first_seen; /* the time of its first record */
    uint64_t audited;    /* the last cut at which it was alive */
    double share;        /* of what is booked now, how much lies before the cut */

    struct bs_sighting begin, scan;
    uint64_t woken_wait;
    struct bs_waker waker;
    uint64_t open_wait, settled_wait;
    struct bs_amount open_booked;      /* of `open_wait` */
    uint64_t split_wait, before_split; /* a wait that began under other labels, and its length under those */

    struct offcpu_books *books; /* taken and not yet settled */
    struct bs_hash_table weights;
    struct bs_weight *first_weight;
    struct {
        struct bs_amount booked;
        struct offcpu_tally brief;
        uint64_t lost;
        const struct bs_stack *last;
    } accounts[OFFCPU_ACCOUNTS];
};

void bs_thread_free(struct bs_thread *thread);

/* Books the wait that `record` ends. */
void bs_thread_end_wait(struct bs_thread *thread, struct bs_sheet *sheet, const struct offcpu_record *record,
                        const struct bs_stack *kernel);

/* Takes over what `earlier`, which may be NULL, knows of the wait that `record` splits. */
void bs_thread_continue_wait(struct bs_thread *thread, const struct bs_thread *earlier,
                             const struct offcpu_record *record);

/* Takes `books`, which the thread then owns, and works out how much of them lies beyond the cut. */
void bs_thread_receive(struct bs_thread *thread, const struct bs_sheet *sheet, struct offcpu_books *books);

/* Books what is left of the books that were received, and frees them. */
void bs_thread_settle(struct bs_thread *thread, struct bs_sheet *sheet);

/* Adds what has been booked so far to a total for each state. */
void bs_thread_sum(const struct bs_thread *thread, double totals[OFFCPU_STATES]);

/* Points a settled thread's stacks into the sheet's present table. */
void bs_thread_move(struct bs_thread *thread, struct bs_sheet *sheet);

#endif
