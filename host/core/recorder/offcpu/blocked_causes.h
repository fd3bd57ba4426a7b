/*
 * Follows the cause of each blocked wait from the record that first tells of it to the wait's end. It becomes
 * text only then, or at a snapshot, when the wait's length and the other end of its pipe or socket are known.
 */
#ifndef BS_OFFCPU_BLOCKED_CAUSES_H
#define BS_OFFCPU_BLOCKED_CAUSES_H

#include "core/recorder/offcpu/other_ends.h"
#include "core/recorder/offcpu/thread_table.h"
#include "core/unwind/symbolizer.h"

enum {
    BS_CAUSE_GROUPS = 64
};

struct bs_blocked_causes {
    struct bs_thread_table *threads;
    const char *calls[OFFCPU_SYSTEM_CALLS];
    struct bs_other_ends ends;
    /* How many distinct causes the stack table has been given: by a hash of their kind, and of long waits. */
    uint32_t of_kind[BS_CAUSE_GROUPS], of_long_waits;
};

/* Fills a zeroed value. */
void bs_blocked_causes_init(struct bs_blocked_causes *causes, struct bs_thread_table *threads);
void bs_blocked_causes_clear(struct bs_blocked_causes *causes);

/* For a record of a wait's beginning or of a scan. `user` is its user stack, or 0. */
void bs_blocked_causes_note(struct bs_blocked_causes *causes, struct bs_symbolizer *symbolizer,
                            struct bs_thread *thread, const struct offcpu_record *record, uint32_t user);

/* Hands the cause of the wait that `record` splits to its second part. `earlier` may be NULL. */
void bs_blocked_causes_split(struct bs_thread *thread, struct bs_thread *earlier,
                             const struct offcpu_record *record);

/* Gives the cause of the wait that `record` ends, and puts it with the thread's stacks of that wait. */
struct bs_cause bs_blocked_causes_end(struct bs_blocked_causes *causes, struct bs_thread *thread,
                                      const struct offcpu_record *record);

/* The same for all waits that have not ended. Call it before the threads are reconciled for a snapshot. */
int bs_blocked_causes_snapshot(struct bs_blocked_causes *causes, struct bs_probes *probes,
                               struct bs_error *error);

/* For the renewal of the stack table, which makes room for new causes. */
void bs_blocked_causes_renew(struct bs_blocked_causes *causes);

#endif
