#include "core/profile/stack_fold.h"

#include <stdlib.h>

struct bs_folded_value {
    uint32_t value;
    uint32_t start; /* from which it was worked out, plus 1 */
};

uint32_t bs_stack_fold(struct bs_stack_fold *fold, uint32_t start, uint32_t stack)
{
    if (!fold->known && !fold->failed)
        fold->failed = !(fold->known = calloc(fold->table->parts[BS_STACKS].count + 1, sizeof(*fold->known)));
    if (fold->failed)
        return 0;
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(fold->table);
    for (fold->pending.count = 0; stack && fold->known[stack].start != start + 1;
         stack = stacks[stack].caller)
        fold->failed |= !bs_frame_ids_push(&fold->pending, stack);
    uint32_t value = stack ? fold->known[stack].value : start;
    while (fold->pending.count && !fold->failed) {
        stack = fold->pending.items[--fold->pending.count];
        value = fold->step(fold->context, value, stack);
        fold->known[stack] = (struct bs_folded_value){value, start + 1};
    }
    return value;
}

int bs_stack_fold_end(struct bs_stack_fold *fold, struct bs_error *error)
{
    free(fold->known);
    free(fold->pending.items);
    return fold->failed ? bs_fail_memory(error) : 0;
}
