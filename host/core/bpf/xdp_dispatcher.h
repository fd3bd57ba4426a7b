/*
 * Before Linux 5.16, each test run of an XDP program enters it in the kernel's dispatcher and takes it out
 * again. That patches the kernel and waits for RCU, for tens of milliseconds, unless the program is on an
 * interface.
 */
#ifndef BS_XDP_DISPATCHER_H
#define BS_XDP_DISPATCHER_H

#include <stdbool.h>

#include "core/base/error.h"

/* Whether test runs of this program do that. */
bool bs_xdp_dispatcher_slows_test_runs(int program_fd);

/* Puts the program on a new interface that gets no packets. Returns a descriptor, with which that goes. */
int bs_xdp_dispatcher_park(int program_fd, struct bs_error *error);

#endif
