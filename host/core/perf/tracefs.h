/* Opens tracefs without mounting it. */
#ifndef BS_TRACEFS_H
#define BS_TRACEFS_H

#include "core/base/error.h"

/*
 * A descriptor of a read-only tracefs that is attached nowhere, for machines that have none mounted. It
 * goes with the descriptor, whereas libtracefs would leave a mount behind.
 */
int bs_tracefs_open(struct bs_error *error);

#endif
