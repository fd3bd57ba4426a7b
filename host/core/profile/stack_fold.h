/*
 * Works out a value for a stack from the value of its caller's stack. Stacks share their prefixes, so each
 * step is taken once, however many samples lie below it.
 */
#ifndef BS_STACK_FOLD_H
#define BS_STACK_FOLD_H

#include "core/profile/stack_frames.h"

struct bs_stack_fold {
    const struct bs_sample_table *table;
    uint32_t (*step)(void *context, uint32_t outer_value, uint32_t stack);
    void *context;
    bool failed; /* memory ran out; `step` may set it too */
    struct bs_folded_value *known;
    bs_frame_ids pending;
};

/* `start` is the value of the empty stack, and is below UINT32_MAX. */
uint32_t bs_stack_fold(struct bs_stack_fold *fold, uint32_t start, uint32_t stack);

/* Frees it, and fails if it did. */
int bs_stack_fold_end(struct bs_stack_fold *fold, struct bs_error *error);

#endif
