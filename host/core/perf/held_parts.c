#include "core/perf/held_parts.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Two stacks, where a signal handler has its own, and a runtime's frames. */
    MOST_BYTES = 3 * LARGEST_STACK_LIMIT
};

bool bs_is_stack_part(const void *record, size_t size)
{
    const struct stack_part *part = record;
    return size >= sizeof(*part) && part->mark == STACK_PART_MARK && part->size <= size - sizeof(*part) &&
           part->size % sizeof(uint64_t) == 0;
}

static struct bs_parts_of_stack *find(struct bs_held_parts *held, uint32_t owner)
{
    for (size_t i = 0; i < held->count; i++)
        if (held->stacks[i].owner == owner)
            return &held->stacks[i];
    return NULL;
}

static struct bs_parts_of_stack *make_room(struct bs_held_parts *held)
{
    if (held->count < BS_STACKS_WITH_PARTS)
        return &held->stacks[held->count++];
    struct bs_parts_of_stack *oldest = held->stacks;
    for (size_t i = 1; i < held->count; i++)
        if (held->stacks[i].serial < oldest->serial)
            oldest = &held->stacks[i];
    return oldest;
}

void bs_held_parts_add(struct bs_held_parts *held, const struct stack_part *part)
{
    struct bs_parts_of_stack *stack = find(held, part->owner);
    if (!stack || stack->stamp != part->stamp) {
        stack = stack ? stack : make_room(held);
        *stack = (struct bs_parts_of_stack){part->owner, part->stamp, held->serials++, stack->bytes};
        stack->bytes.count = 0;
    }
    struct bs_error ignored;
    size_t size = sizeof(*part) + part->size;
    if (stack->bytes.count + size > MOST_BYTES || bs_bytes_reserve(&stack->bytes, size, &ignored) < 0)
        return;
    memcpy(stack->bytes.items + stack->bytes.count, part, size);
    stack->bytes.count += size;
}

void bs_held_parts_take(struct bs_held_parts *held, uint32_t owner, uint64_t stamp,
                        struct bs_user_stack *stack)
{
    struct bs_parts_of_stack *found = find(held, owner);
    if (!found)
        return;
    struct bs_parts_of_stack taken = *found;
    *found = held->stacks[--held->count];
    held->stacks[held->count] = taken;
    if (taken.stamp == stamp) {
        stack->parts = taken.bytes.items;
        stack->part_bytes = taken.bytes.count;
    }
}

void bs_held_parts_free(struct bs_held_parts *held)
{
    for (size_t i = 0; i < BS_STACKS_WITH_PARTS; i++)
        free(held->stacks[i].bytes.items);
}

const struct stack_part *bs_stack_part_next(const struct bs_user_stack *stack, enum stack_part_kind kind,
                                            const struct stack_part *after)
{
    size_t at = after ? (size_t)((const char *)(after + 1) - stack->parts) + after->size : 0;
    while (at < stack->part_bytes) {
        const struct stack_part *part = (const struct stack_part *)(stack->parts + at);
        if (part->kind == kind)
            return part;
        at += sizeof(*part) + part->size;
    }
    return NULL;
}
