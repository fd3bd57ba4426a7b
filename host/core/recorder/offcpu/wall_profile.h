/*
 * What a recording has found: the table of sums, and the long waits. A *cut* is the moment for which a result
 * is made. Threads go on while it is, so what comes from beyond the cut is held back until the sheet resumes.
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

struct bs_entry {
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
    bool open;       /* it was not back on a CPU at the cut, and the next cut lists it anew */
    bool late;       /* its end was heard of after its thread's part in the cut */
};

struct bs_late_row {
    struct bs_row_key key;
    struct bs_sums sums;
};

struct bs_sheet_options {
    size_t table_bytes, wait_bytes, weight_bytes;
    uint32_t states; /* a bit for each that keeps its stacks */
    uint64_t min_wait, threshold;
    const char *cgroup_mount; /* or NULL */
};

struct bs_sheet {
    struct bs_stack_table *table;
    const struct bs_stack *marks[BS_MARKS];
    BS_ARRAY(struct bs_long_wait) waits;
    BS_ARRAY(struct bs_late_row) late;
    struct bs_cgroup_names *cgroups;

    size_t table_bytes, max_waits;
    size_t room; /* for the threads' weights */
    uint32_t states;
    uint64_t min_wait, threshold;

    bool cutting;
    uint64_t cut;

    bool crowded; /* a sample found no room */
    uint64_t stacks_missed, waits_dropped;
};

/* Fills a zeroed sheet, which must be closed whatever the result. */
int bs_sheet_open(struct bs_sheet *sheet, const struct bs_sheet_options *options, struct bs_error *error);
void bs_sheet_close(struct bs_sheet *sheet);

/* `share` of the entry lies before the cut. */
void bs_sheet_add(struct bs_sheet *sheet, const struct bs_entry *entry, double share);

/* Keeps the wait singly, unless it is empty or its state keeps no stacks. Its key comes from `entry`. */
void bs_sheet_keep_wait(struct bs_sheet *sheet, const struct bs_entry *entry, struct bs_long_wait wait);

const char *bs_sheet_comm(struct bs_sheet *sheet, const struct offcpu_thread *thread);

/* Either may be NULL. */
const struct bs_stack *bs_sheet_join(struct bs_sheet *sheet, const struct bs_stack *inner,
                                     const struct bs_stack *outer);

void bs_sheet_cut(struct bs_sheet *sheet, uint64_t time);

/* Ends a cut, if there is one: what was held back goes in. */
void bs_sheet_resume(struct bs_sheet *sheet);

/* Makes the present cut a window's end: what was held back is dropped, and open waits are there to stay. */
void bs_sheet_end_window(struct bs_sheet *sheet);

/*
 * Drops everything up to the present cut, and begins a new table. It gives the old one, which the caller
 * closes after moving each stack that it still holds; or NULL, and then nothing has changed.
 */
struct bs_stack_table *bs_sheet_renew(struct bs_sheet *sheet, struct bs_error *error);
void bs_sheet_move_stack(struct bs_sheet *sheet, const struct bs_stack **stack);

#endif
