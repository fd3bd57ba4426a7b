/*
 * All the threads of a recording. A round goes: books are received, the ring is drained, and the ledger is
 * settled. That way each record that the books count has come before they are settled.
 */
#ifndef BS_THREAD_TABLE_H
#define BS_THREAD_TABLE_H

#include "core/recorder/offcpu/recent_stacks.h"

/* A zeroed value with its sheet set is an empty ledger. */
struct bs_ledger {
    struct bs_sheet *sheet;
    void *by_serial;
    BS_ARRAY(struct bs_thread *) threads;
    BS_ARRAY(struct bs_thread *) received;
    struct bs_recent_stacks recent;
    uint64_t written_off;
    uint64_t torn; /* copies that were of no use, and whose thread had no other in that round */
    double unfiled_booked[OFFCPU_STATES];
};

void bs_ledger_clear(struct bs_ledger *ledger);

/* NULL if nothing was heard of it, or if its books are closed and settled. */
struct bs_thread *bs_ledger_thread(const struct bs_ledger *ledger, uint64_t serial);

/*
 * The thread that a record is about, with its books settled if the record comes after them. `*found` is NULL
 * for a wait that has been settled already.
 */
int bs_ledger_find(struct bs_ledger *ledger, const struct offcpu_record *record, struct bs_thread **found,
                   struct bs_error *error);

/* Of two copies in one round, the later one counts. */
int bs_ledger_receive(struct bs_ledger *ledger, const struct offcpu_books *books, struct bs_error *error);

void bs_ledger_settle(struct bs_ledger *ledger);

/*
 * After a cut is settled: books the time of the threads that the kernel wrote off. `unfiled` is from before
 * the audit and `lost_threads` from after it.
 */
void bs_ledger_write_off(struct bs_ledger *ledger, const uint64_t unfiled[OFFCPU_STATES],
                         uint64_t lost_threads);

/* Ends a cut, if there is one. */
void bs_ledger_resume(struct bs_ledger *ledger);

/* Forgets everything up to the present cut. */
int bs_ledger_renew(struct bs_ledger *ledger, struct bs_error *error);

#endif
