/*
 * The result of a recording: a stack table of times, and a list of long waits. A snapshot is the result as of
 * one moment. Threads keep running while it is taken, so time after that moment is held back until it ends.
 */
#ifndef BS_WALL_PROFILE_H
#define BS_WALL_PROFILE_H

#include "core/base/array.h"
#include "core/perf/cgroup_names.h"
#include "core/recorder/offcpu/timeline_recorder.h"
#include "core/recorder/offcpu/wait_cause.h"
#include "core/recorder/stack_table.h"

/* Zeroed where there is none. It has no padding. */
struct bs_waker {
    uint32_t stack, comm, pid, tid;
};

struct bs_wall_entry {
    const struct offcpu_thread *thread; /* may be NULL */
    uint32_t stack;
    struct bs_waker waker;
    struct bs_causes causes; /* `state` says which of them applies */
    enum offcpu_state state;
    uint32_t bucket;
    double total, count, longest;
    bool estimated;
};

struct bs_long_wait {
    struct bs_row_key key;
    uint64_t begin, end;
    bool unfinished; /* it is known to have been longer */
    bool open;       /* it had not ended at the snapshot, and the next snapshot lists it again */
    bool late;       /* its record came after its thread was reconciled for the snapshot */
};

struct bs_late_row {
    struct bs_row_key key;
    uint32_t flags;
    struct bs_table_sums sums;
};

struct bs_wall_profile_options {
    size_t wait_bytes, weight_bytes;
    uint32_t states; /* a bit for each state that keeps its stacks */
    uint64_t min_wait, threshold;
    bool has_causes, has_wakers;
};

struct bs_wall_profile {
    struct bs_stack_table *table;
    BS_ARRAY(struct bs_long_wait) waits;
    BS_ARRAY(struct bs_late_row) late;
    struct bs_cgroup_names *cgroups;
    struct bs_span_recorder *spans; /* unless it is NULL, it alone adds the results' time and long waits */
    struct bs_timeline_recorder *timeline; /* may be NULL */

    size_t max_waits;
    size_t room; /* the bytes left for the threads' sample weights */
    uint32_t states;
    uint64_t min_wait, threshold;
    bool has_causes, has_wakers;

    uint32_t woken_causes; /* how many in the table name a waker */

    bool in_snapshot, is_last_snapshot;
    uint64_t snapshot_at;

    uint64_t stacks_missed, stacks_unreadable, waits_dropped;
};

/*
 * A span's critical path leads through time that is in no span. So with both spans and a timeline, the table
 * also has all the time as it would be without spans, under this number of a span.
 */
#define BS_ALL_TIME (UINT32_MAX - 1)

/* The waits that open spans are stuck in at the end have this one. Real spans have lower numbers. */
#define BS_STUCK_SPANS (UINT32_MAX - 2)

static inline bool bs_wall_profile_keeps_all(const struct bs_wall_profile *profile)
{
    return !profile->spans || profile->timeline;
}

/* Fills a zeroed profile, but for `table` and `cgroups`, which are the caller's. */
void bs_wall_profile_init(struct bs_wall_profile *profile, const struct bs_wall_profile_options *options);
void bs_wall_profile_free(struct bs_wall_profile *profile);

/* `share` is the fraction of the entry that lies before the snapshot. */
void bs_wall_profile_add(struct bs_wall_profile *profile, const struct bs_wall_entry *entry, double share);

/* Lists a long wait, unless it is empty or its state keeps no stacks. Its key comes from `entry`. */
void bs_wall_profile_keep_wait(struct bs_wall_profile *profile, const struct bs_wall_entry *entry,
                               struct bs_long_wait wait);

/* Lists a long wait that has its key. */
void bs_wall_profile_list_wait(struct bs_wall_profile *profile, struct bs_long_wait wait);

struct bs_row_key bs_wall_profile_key(struct bs_wall_profile *profile, const struct bs_wall_entry *entry);

/* Tells the timeline, if there is one, that the wait which ended at `end` has the stack of `entry`. */
void bs_wall_profile_note_own_stack(struct bs_wall_profile *profile, struct bs_wall_entry entry,
                                    uint64_t end);

uint32_t bs_wall_profile_comm(struct bs_wall_profile *profile, const struct offcpu_thread *thread);

void bs_wall_profile_begin_snapshot(struct bs_wall_profile *profile, uint64_t time);

/* Ends the snapshot, if there is one, and adds the time that was held back. */
void bs_wall_profile_end_snapshot(struct bs_wall_profile *profile);

/*
 * Ends the window at the current snapshot. Time that was held back is dropped, and open waits become final.
 */
void bs_wall_profile_end_window(struct bs_wall_profile *profile);

/* For the renewal of the table, just after a snapshot. Drops the long waits that had ended by `since`. */
void bs_wall_profile_carry_over(struct bs_wall_profile *profile, uint64_t since, struct bs_table_copy *copy);

#endif
