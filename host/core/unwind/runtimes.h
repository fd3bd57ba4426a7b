/* Puts the walk's questions to the runtimes that a process has. */
#ifndef BS_RUNTIMES_H
#define BS_RUNTIMES_H

#include "core/unwind/runtime.h"

/* Looks for runtimes in the regions that are new, and begins the stack in each. Says whether there is any. */
bool bs_runtimes_begin(struct bs_walk *walk);

/* As in struct bs_runtime. The first runtime that returns true has the last word. */
bool bs_runtimes_add_frames(struct bs_walk *walk, const struct bs_place *place);
bool bs_runtimes_step(struct bs_walk *walk, const struct bs_place *place, enum bs_step *outcome);
void bs_runtimes_add_lost_frames(struct bs_walk *walk);

/* The state of one runtime in an address space, or NULL. */
void *bs_runtimes_state(const struct bs_address_space *space, const struct bs_runtime *runtime);

#endif
