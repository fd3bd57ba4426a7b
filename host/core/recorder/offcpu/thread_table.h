/*
 * All the threads of a recording, by serial. Each round has three steps: receive totals, drain the ring, and
 * reconcile. In that order, every record that the totals count has arrived before they are reconciled.
 */
#ifndef BS_THREAD_TABLE_H
#define BS_THREAD_TABLE_H

#include "core/recorder/offcpu/recent_stacks.h"

/* A zeroed value with its profile set is an empty table. */
struct bs_thread_table {
    struct bs_wall_profile *profile;
    struct bs_hash_table by_serial; /* of struct bs_thread, which begins with its serial */
    BS_ARRAY(struct bs_thread *) received;
    struct bs_recent_stacks recent;
    uint64_t lost_threads;
    uint64_t inconsistent; /* threads of which this round has only an inconsistent copy */
    double unsaved_attributed[OFFCPU_STATES];
};

void bs_thread_table_clear(struct bs_thread_table *threads);

/* NULL if the serial is unknown, or if its totals are closed and reconciled. */
struct bs_thread *bs_thread_table_find(const struct bs_thread_table *threads, uint64_t serial);

/*
 * Finds or adds the thread of a record. If the record is later than the totals that were received, those are
 * reconciled first. `*found` is NULL for a wait that has been reconciled already.
 */
int bs_thread_table_find_for_record(struct bs_thread_table *threads, const struct offcpu_record *record,
                                    struct bs_thread **found, struct bs_error *error);

/* Of two copies in one round, the later one counts. */
int bs_thread_table_receive(struct bs_thread_table *threads, const struct offcpu_totals *totals,
                            struct bs_error *error);

void bs_thread_table_reconcile(struct bs_thread_table *threads);

/*
 * Attributes to "[lost]" the time of the threads whose totals the kernel could not save. Call it after a
 * snapshot is reconciled. Read `unsaved` before the live totals, and `lost_threads` after them.
 */
void bs_thread_table_reconcile_lost(struct bs_thread_table *threads, const uint64_t unsaved[OFFCPU_STATES],
                                    uint64_t lost_threads);

/* Ends the snapshot, if there is one. */
void bs_thread_table_end_snapshot(struct bs_thread_table *threads);

/* As bs_wall_profile_carry_over, for the profile and the threads. */
void bs_thread_table_carry_over(struct bs_thread_table *threads, uint64_t since, struct bs_table_copy *copy);

#endif
