/*
 * The result of a recording: a stack table of times, and a list of long waits. A snapshot is the result as of
 * one moment. Threads keep running while it is taken, so time after that moment is held back until it ends.
 */
#ifndef BS_WALL_PROFILE_H
#define BS_WALL_PROFILE_H

#include "core/base/array.h"
#include "core/perf/cgroup_names.h"
#include "core/recorder/stack_table.h"
#include "offcpu.h"

enum bs_mark {
    BS_MARK_LOST,
    BS_MARK_FILTERED,
    BS_MARK_UNSAMPLED,
    BS_MARK_STARTING,
    BS_MARKS
};

/* Zeroed where there is none. It has no padding. */
struct bs_waker {
    const struct bs_stack *stack;
    const char *comm;
    uint32_t pid, tid;
};

struct bs_wall_entry {
    const struct offcpu_thread *thread; /* may be NULL */
    const struct bs_stack *stack;
    struct bs_waker waker;
    enum offcpu_state state;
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
    struct bs_sums sums;
};

struct bs_wall_profile_options {
    size_t table_bytes, wait_bytes, weight_bytes;
    uint32_t states; /* a bit for each state that keeps its stacks */
    uint64_t min_wait, threshold;
    const char *cgroup_mount; /* or NULL */
};

struct bs_wall_profile {
    struct bs_stack_table *table;
    const struct bs_stack *marks[BS_MARKS];
    BS_ARRAY(struct bs_long_wait) waits;
    BS_ARRAY(struct bs_late_row) late;
    struct bs_cgroup_names *cgroups;

    size_t table_bytes, max_waits;
    size_t room; /* the bytes left for the threads' sample weights */
    uint32_t states;
    uint64_t min_wait, threshold;

    bool in_snapshot;
    uint64_t snapshot_at;

    bool weights_full; /* a sample weight found no room */
    uint64_t stacks_missed, waits_dropped;
};

/* Fills a zeroed profile, which must be closed even after a failure. */
int bs_wall_profile_open(struct bs_wall_profile *profile, const struct bs_wall_profile_options *options,
                         struct bs_error *error);
void bs_wall_profile_close(struct bs_wall_profile *profile);

/* `share` is the fraction of the entry that lies before the snapshot. */
void bs_wall_profile_add(struct bs_wall_profile *profile, const struct bs_wall_entry *entry, double share);

/* Lists a long wait, unless it is empty or its state keeps no stacks. Its key comes from `entry`. */
void bs_wall_profile_keep_wait(struct bs_wall_profile *profile, const struct bs_wall_entry *entry,
                               struct bs_long_wait wait);

const char *bs_wall_profile_comm(struct bs_wall_profile *profile, const struct offcpu_thread *thread);

/* Joins two stacks into one. Either may be NULL. */
const struct bs_stack *bs_wall_profile_join(struct bs_wall_profile *profile, const struct bs_stack *inner,
                                            const struct bs_stack *outer);

void bs_wall_profile_begin_snapshot(struct bs_wall_profile *profile, uint64_t time);

/* Ends the snapshot, if there is one, and adds the time that was held back. */
void bs_wall_profile_end_snapshot(struct bs_wall_profile *profile);

/*
 * Ends the window at the current snapshot. Time that was held back is dropped, and open waits become final.
 */
void bs_wall_profile_end_window(struct bs_wall_profile *profile);

/*
 * Drops everything up to the current snapshot, and begins a new stack table. Returns the old one, which the
 * caller closes after moving each stack that it still holds. Returns NULL if it fails, and then changes
 * nothing.
 */
struct bs_stack_table *bs_wall_profile_reset(struct bs_wall_profile *profile, struct bs_error *error);
void bs_wall_profile_move_stack(struct bs_wall_profile *profile, const struct bs_stack **stack);

#endif
