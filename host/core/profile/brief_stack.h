/* Chooses the frames that stand for a stack on one line: its leaf, the call that left the program's own code,
 * and that call's callers. */
#ifndef BS_BRIEF_STACK_H
#define BS_BRIEF_STACK_H

#include <stdbool.h>
#include <stddef.h>

/* What the choice depends on. Never 0. `path` is that of the frame's mapping, or NULL. */
unsigned bs_frame_traits(bool is_kernel, bool has_address, const char *name, const char *path);

/* Positions count from 0 at the innermost frame. */
struct bs_brief_stack {
    size_t leaf;       /* is shown apart if it lies before `own` */
    size_t own, count; /* the run of frames that is shown */
    bool has_more;     /* beyond those */
};

/* `traits_at` gives 0 past the outermost frame. */
struct bs_brief_stack bs_brief_stack(unsigned (*traits_at)(void *stack, size_t position), void *stack,
                                     size_t most);

#endif
