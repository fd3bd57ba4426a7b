/* The frames and monitors of the HotSpot JVM, in its versions 17, 21 and 25. */
#ifndef BS_HOTSPOT_H
#define BS_HOTSPOT_H

#include "core/unwind/runtime.h"

extern const struct bs_runtime bs_hotspot_runtime;

#endif
