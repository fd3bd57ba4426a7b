/* Lists the frames of one stack. */
#ifndef BS_STACK_FRAMES_H
#define BS_STACK_FRAMES_H

#include "core/base/array.h"
#include "core/profile/sample_table.h"

typedef BS_ARRAY(uint32_t) bs_frame_ids;

/* False if memory is out. */
static inline bool bs_frame_ids_push(bs_frame_ids *ids, uint32_t id)
{
    if (ids->count < ids->capacity) {
        ids->items[ids->count++] = id;
        return true;
    }
    struct bs_error error;
    uint32_t *added = BS_PUSH(ids, &error);
    if (added)
        *added = id;
    return added;
}

/* Replaces what `frames` holds; the innermost comes first. `stacks` is a set of struct bs_table_stack. */
static inline bool bs_stack_frames(const struct bs_id_set *stacks, uint32_t stack, bs_frame_ids *frames)
{
    const struct bs_table_stack *items = stacks->items;
    for (frames->count = 0; stack; stack = items[stack].caller)
        if (!bs_frame_ids_push(frames, items[stack].frame))
            return false;
    return true;
}

#endif
