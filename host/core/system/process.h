/* Tells processes apart, and watches for the end of one. */
#ifndef BS_PROCESS_H
#define BS_PROCESS_H

#include "core/base/error.h"

int bs_own_pid(void);

/* A descriptor that is readable once the process has ended. */
int bs_process_watch(int pid, struct bs_error *error);

#endif
