/*
 * Attributes one thread's time to stacks. A wait that has a record is attributed to its own stack exactly.
 * Reconciling compares what was attributed with the kernel's totals, and divides the remainder among the
 * sampled stacks by their weights.
 */
#ifndef BS_OFFCPU_THREAD_H
#define BS_OFFCPU_THREAD_H

#include "core/base/hash_table.h"
#include "core/recorder/offcpu/amount.h"
#include "core/recorder/offcpu/waker_credit.h"

/* The stacks and causes that were read during one wait. */
struct bs_wait_stacks {
    uint64_t wait;
    uint32_t kernel, user;
    struct bs_causes causes;
};

/* What a bucket's latest wait had. It stands in for waits that no sample represents. */
struct bs_last_wait {
    uint32_t stack;
    struct bs_causes causes;
};

struct bs_thread {
    struct offcpu_thread id;
    uint64_t first_seen;    /* the time of its first record */
    uint64_t last_snapshot; /* the last snapshot at which it was alive */
    double share;           /* of the time that is attributed now, the fraction before the snapshot */

    struct bs_wait_stacks begin, scan;
    struct bs_blocked_wait *blocked; /* the cause of its open wait, before it is text; or NULL */
    struct bs_wakeup wakeup;
    struct bs_wait_chain *chain; /* may be NULL */
    uint64_t open_wait, reconciled_wait;
    struct bs_amount open_attributed;  /* of `open_wait` */
    uint64_t split_wait, before_split; /* a wait that began under other labels, and its length under those */

    struct offcpu_totals *totals; /* received and not yet reconciled */
    struct bs_hash_table weights;
    struct bs_weight *first_weight;
    struct {
        struct bs_amount attributed;
        struct offcpu_sums brief;
        uint64_t lost;
        struct bs_last_wait last;
        uint32_t long_kernel, long_user; /* of its latest long wait that had a user stack */
        struct bs_cause long_cause;      /* of the same wait */
    } buckets[OFFCPU_BUCKETS];
};

void bs_thread_clear(struct bs_thread *thread);

/* Attributes the wait that `record` ends. `kernel` and `causes` are those of the record. */
void bs_thread_end_wait(struct bs_thread *thread, struct bs_wall_profile *profile,
                        const struct offcpu_record *record, uint32_t kernel, struct bs_causes causes);

/* Takes over what `earlier`, which may be NULL, knows of the wait that `record` splits. */
void bs_thread_continue_wait(struct bs_thread *thread, const struct bs_thread *earlier,
                             const struct offcpu_record *record);

/* Takes ownership of `totals`, and works out how much of them lies after the snapshot. */
void bs_thread_receive(struct bs_thread *thread, const struct bs_wall_profile *profile,
                       struct offcpu_totals *totals);

/* Attributes the remainder of the totals that were received, and frees them. */
void bs_thread_reconcile(struct bs_thread *thread, struct bs_wall_profile *profile);

/* Adds the time attributed so far to a total for each state. */
void bs_thread_sum(const struct bs_thread *thread, double totals[OFFCPU_STATES]);

/* For the renewal of the stack table. */
void bs_thread_carry_over(struct bs_thread *thread, struct bs_table_copy *copy);

#endif
