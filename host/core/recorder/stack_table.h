/*
 * Sums by stack and thread, under a ceiling on memory. Strings, frames and stacks are interned: they live as
 * long as the table, and equal ones have equal addresses.
 *
 * Nothing here fails. When the table is full, what is added goes to a row whose stack is the mark "[lost]",
 * with its thread while a reserve lasts, so the totals stay right.
 */
#ifndef BS_STACK_TABLE_H
#define BS_STACK_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"
#include "core/symbols/frame.h"

enum {
    BS_MAX_DEPTH = 512,
    BS_ROW_STATES = 8
};

/* Innermost first. */
struct bs_stack {
    size_t depth;
    const struct bs_frame *frames[];
};

/* A stack that is being put together. Set `depth` and `lost` to 0 to begin. */
struct bs_stack_draft {
    bool lost;
    size_t depth;
    const struct bs_frame *frames[BS_MAX_DEPTH];
};

/* Its strings and stacks come from the same table. What does not apply is NULL or 0. It has no padding. */
struct bs_row_key {
    const struct bs_stack *stack;
    const char *comm, *cgroup;
    const struct bs_stack *waker_stack;
    const char *waker_comm;
    uint32_t pid, tid, waker_pid, waker_tid;
    uint64_t state; /* the caller's own numbering, below BS_ROW_STATES */
};

struct bs_sums {
    uint64_t total;   /* nanoseconds or events */
    double count;     /* samples or waits */
    uint64_t longest; /* the greatest is kept */
    bool estimated;   /* the count is not exact */
};

struct bs_row {
    struct bs_row_key key;
    struct bs_sums all, interval;
    struct bs_row *next;
};

struct bs_stack_table;

struct bs_stack_table *bs_stack_table_open(size_t ceiling, struct bs_error *error);
void bs_stack_table_close(struct bs_stack_table *table); /* takes NULL */

/* NULL for NULL, and when the table is full. */
const char *bs_stack_table_intern_string(struct bs_stack_table *table, const char *string);

/* Appends frames, outwards; those beyond BS_MAX_DEPTH are dropped. */
void bs_stack_table_extend(struct bs_stack_table *table, struct bs_stack_draft *draft,
                           const struct bs_frame *frames, size_t count);

/* When the table is full, this is bs_stack_table_lost_stack. */
const struct bs_stack *bs_stack_table_intern_stack(struct bs_stack_table *table,
                                                   const struct bs_stack_draft *draft);
const struct bs_stack *bs_stack_table_lost_stack(const struct bs_stack_table *table);

void bs_stack_table_add(struct bs_stack_table *table, const struct bs_row_key *key,
                        const struct bs_sums *sums);

/* The first row, in the order in which they were added; NULL if there is none. */
const struct bs_row *bs_stack_table_rows(const struct bs_stack_table *table);

/* Zeroes every row's `interval`. */
void bs_stack_table_begin_interval(struct bs_stack_table *table);

/* Whether the table has run out of memory. */
bool bs_stack_table_overflowed(const struct bs_stack_table *table);

#endif
