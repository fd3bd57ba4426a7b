/*
 * The sample table that a recorder is filling. It interns symbolized frames, and keeps sums for the current
 * interval beside the whole ones. Stacks and strings are ids in `samples`, and hold until it is renewed.
 *
 * Nothing that adds can fail. What finds no room goes to the stack "[lost]", with its thread while a reserve
 * lasts, so the totals stay right.
 */
#ifndef BS_STACK_TABLE_H
#define BS_STACK_TABLE_H

#include "core/base/array.h"
#include "core/profile/table_copy.h"
#include "core/symbols/frame.h"
#include "offcpu.h"

enum bs_mark {
    BS_MARK_LOST,
    BS_MARK_FILTERED,
    BS_MARK_UNSAMPLED,
    BS_MARK_STARTING,
    BS_MARK_RUNNING,
    BS_MARK_UNREADABLE,
    BS_MARK_TRUNCATED,
    BS_MARKS
};

/* A flag of samples beside BS_ESTIMATED, which results do not have: it came from a perf event. */
enum {
    BS_ON_CPU = 1 << 16
};

struct bs_row_key {
    uint32_t stack, waker_stack;
    struct bs_table_labels labels;
};

struct bs_recent_callee;

struct bs_stack_table {
    struct bs_sample_table *samples;
    bool has_waits;                      /* its on-CPU samples only divide the threads' running time */
    uint32_t marks[BS_MARKS];            /* stacks of one marker frame */
    uint32_t last_resort[OFFCPU_STATES]; /* the samples for lost time that has no room for its thread */
    struct bs_id_set known_frames;       /* by origin and address */
    struct bs_recent_callee *recent;     /* by the low bits of the caller */

    bool has_interval; /* until an interval begins, its sums are the whole ones */
    BS_ARRAY(struct bs_table_sums) interval;
    uint64_t intervals; /* how many have begun */

    size_t ceiling, carried; /* what a renewal carried over does not count towards the ceiling */
    uint64_t overflows;      /* how many stacks have found no room */
};

/* The value of bs_table_labels.state. */
static inline uint32_t bs_state_label(enum offcpu_state state)
{
    return state + 1;
}

/* Fills a zeroed table, which must be closed even after a failure. */
int bs_stack_table_open(struct bs_stack_table *table, size_t ceiling, bool has_waits, struct bs_error *error);
void bs_stack_table_close(struct bs_stack_table *table);

/* 0 for NULL, and if there is no room. */
uint32_t bs_stack_table_string(struct bs_stack_table *table, const char *string);

/* The stack that `frames`, which are innermost first, make below `caller`. That may be 0. */
uint32_t bs_stack_table_extend(struct bs_stack_table *table, uint32_t caller, const struct bs_frame *frames,
                               size_t count);

/* The same for the frames of a kernel stack that is in the table. */
uint32_t bs_stack_table_join(struct bs_stack_table *table, uint32_t caller, uint32_t inner);

void bs_stack_table_add(struct bs_stack_table *table, const struct bs_row_key *key, uint32_t flags,
                        const struct bs_table_sums *sums);

/* Some of what has been added to a row without flags. */
struct bs_row_part {
    struct bs_row_key key;
    struct bs_table_sums whole, interval;
    uint64_t interval_number; /* of the interval that `interval` belongs to */
};

void bs_row_part_add(struct bs_row_part *part, const struct bs_stack_table *table,
                     const struct bs_table_sums *sums);

/* Moves the part to another row, as far as its own has that much. What an earlier interval had stays in that.
 */
void bs_stack_table_move(struct bs_stack_table *table, const struct bs_row_part *part,
                         const struct bs_row_key *to);

/* The sums of a sample: the whole ones, or those of the current interval. */
struct bs_table_sums bs_stack_table_sums(const struct bs_stack_table *table, uint32_t sample,
                                         bool is_interval);
void bs_stack_table_begin_interval(struct bs_stack_table *table);

/* A full table goes on growing until it is renewed, or until it is told to refuse new stacks. */
bool bs_stack_table_is_full(const struct bs_stack_table *table);
void bs_stack_table_refuse_stacks(struct bs_stack_table *table);

/* Gives the key the ids of the table that `copy` leads to. */
void bs_row_key_copy(struct bs_row_key *key, struct bs_table_copy *copy);

/* Passes every id that the caller still holds through `copy`. */
typedef void bs_carry_over(void *context, struct bs_table_copy *copy);

/* Empties the table, but for what `carry_over`, which may be NULL, asks for. A failure changes nothing. */
int bs_stack_table_renew(struct bs_stack_table *table, bs_carry_over *carry_over, void *context,
                         struct bs_error *error);

#endif
