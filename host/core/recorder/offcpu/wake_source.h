/* Tells from the kernel stack of a wake-up whether it was the doing of the thread that ran. */
#ifndef BS_OFFCPU_WAKE_SOURCE_H
#define BS_OFFCPU_WAKE_SOURCE_H

#include <stddef.h>

#include "core/symbols/frame.h"

enum bs_wake_source {
    BS_WOKEN_BY_UNKNOWN, /* the frames have no names */
    BS_WOKEN_BY_THREAD,
    BS_WOKEN_BY_INTERRUPT,
    BS_WOKEN_BY_TIMER,
};

/* `frames` are innermost first. For an interrupt or a timer, `*count` is lowered to leave out the thread's.
 */
enum bs_wake_source bs_wake_source_of(const struct bs_frame *frames, size_t *count);

#endif
