/* Keeps the parts that BPF has sent ahead of a stack's record, until that comes. See bpf/stack_parts.h. */
#ifndef BS_HELD_PARTS_H
#define BS_HELD_PARTS_H

#include "core/perf/raw_stack.h"
#include "core/system/files.h"
#include "stack_parts.h"

enum {
    BS_STACKS_WITH_PARTS = 64
};

/* A zeroed value is empty. */
struct bs_held_parts {
    struct bs_parts_of_stack {
        uint32_t owner;
        uint64_t stamp, serial;
        bs_bytes bytes;
    } stacks[BS_STACKS_WITH_PARTS];
    size_t count; /* the rest keep their memory for later */
    uint64_t serials;
};

/* Whether a record of a ring is a whole part. */
bool bs_is_stack_part(const void *record, size_t size);

/* Without room, the part is dropped, or those of the stack that has waited longest. */
void bs_held_parts_add(struct bs_held_parts *held, const struct stack_part *part);

/* Gives a stack its parts, which hold until the next is added. */
void bs_held_parts_take(struct bs_held_parts *held, uint32_t owner, uint64_t stamp,
                        struct bs_user_stack *stack);

void bs_held_parts_free(struct bs_held_parts *held);

/* The stack's next part of a kind, or NULL. `after` is NULL for the first. */
const struct stack_part *bs_stack_part_next(const struct bs_user_stack *stack, enum stack_part_kind kind,
                                            const struct stack_part *after);

#endif
