/* Steps out of a file's code that has no CFI, by what its instructions do to the stack. */
#ifndef BS_INFERRED_STEP_H
#define BS_INFERRED_STEP_H

#include "core/unwind/runtime.h"

/* BS_STUCK where it is not sure, and on x86-64 where the frame pointer does as well. */
enum bs_step bs_step_by_inference(struct bs_walk *walk, const struct bs_place *place, bool was_interrupted);

#endif
