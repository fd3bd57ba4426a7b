/* Holds the stacks that were taken in spans until it is known which of those spans were slow. */
#ifndef BS_SPAN_STACKS_H
#define BS_SPAN_STACKS_H

#include "core/base/hash_table.h"
#include "core/recorder/stack_table.h"

/* Some time in one state, which the key has. */
struct bs_span_stack {
    /* Stacks that agree in all before `exact` are added up. There is no padding. */
    uint64_t tag;
    uint64_t ended_at; /* only for a wait that is to be listed singly */
    struct bs_row_key key;
    uint32_t is_typical; /* a typical span has had it, and it is kept for the span around that */

    double exact, exact_count, longest; /* of the waits that have a record */
    double weight, weight_count;        /* of what those waits, or on-CPU samples, represent besides */
};

struct bs_span_stack_list {
    BS_ARRAY(struct bs_span_stack) all;
    size_t summed; /* the count when equal stacks were last added up */
};

/* Returns false if memory is out. */
bool bs_span_stack_list_add(struct bs_span_stack_list *list, const struct bs_span_stack *stack);
void bs_span_stack_list_carry_over(struct bs_span_stack_list *list, struct bs_table_copy *copy);

/* A zeroed value with `most` set is empty. */
struct bs_span_stacks {
    struct bs_hash_table by_tid;
    size_t count, most;
    uint64_t dropped; /* for lack of room; the stacks of the oldest spans go first */
};

void bs_span_stacks_clear(struct bs_span_stacks *stacks);

/* The stack's key has its thread. */
void bs_span_stacks_add(struct bs_span_stacks *stacks, const struct bs_span_stack *stack);

/* The thread's on-CPU samples from `time` on are in the span with this tag. */
void bs_span_stacks_tag_samples(struct bs_span_stacks *stacks, uint32_t tid, uint64_t time, uint64_t tag);

/* The tag for an on-CPU sample, or 0. Samples must come in order of time. */
uint64_t bs_span_stacks_tag_at(struct bs_span_stacks *stacks, uint32_t tid, uint64_t time);

/* Moves a thread's stacks whose tags lie from `first` to `last` to the end of `taken`. */
void bs_span_stacks_take(struct bs_span_stacks *stacks, uint32_t tid, uint64_t first, uint64_t last,
                         struct bs_span_stack_list *taken);

/* Passes the keys of a thread's stacks with this tag to a function that may change them. */
typedef void bs_key_changer(void *context, struct bs_row_key *key);
void bs_span_stacks_change_keys(struct bs_span_stacks *stacks, uint32_t tid, uint64_t tag,
                                bs_key_changer *change, void *context);

void bs_span_stacks_carry_over(struct bs_span_stacks *stacks, struct bs_table_copy *copy);

#endif
