/* The frames of compiled code: those of the calls that were inlined at an address, and then its function's.
 */
#ifndef BS_NATIVE_FRAMES_H
#define BS_NATIVE_FRAMES_H

#include "core/unwind/runtime.h"

void bs_native_frames_add(struct bs_walk *walk, const struct bs_place *place);

#endif
