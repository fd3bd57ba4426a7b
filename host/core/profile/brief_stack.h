/* Chooses the frames that stand for a stack in a table: its leaf, the call that left the program's own code,
 * and the innermost frames of that code. */
#ifndef BS_BRIEF_STACK_H
#define BS_BRIEF_STACK_H

#include <stdbool.h>
#include <stddef.h>

enum {
    BS_BRIEF_FRAMES = 8 /* of the program's own */
};

struct bs_frame_facts {
    const char *name;
    const char *path, *file; /* of its mapping and of its source, or NULL */
    bool is_kernel, has_address;
};

/* What the choice depends on. Never 0, and below 2^16. */
unsigned bs_frame_traits(struct bs_frame_facts frame);

struct bs_brief_stack {
    size_t positions[BS_BRIEF_FRAMES + 2]; /* ascending from 0, which is the innermost frame */
    size_t count;
    bool has_leaf, has_entry; /* they come before the own frames, in this order */
    bool has_more;            /* own frames, beyond those */
};

/* `traits_at` gives 0 past the outermost frame. Unless `wants_leaf`, the leaf is left out if it is not own.
 */
struct bs_brief_stack bs_brief_stack(unsigned (*traits_at)(void *stack, size_t position), void *stack,
                                     bool wants_leaf);

#endif
