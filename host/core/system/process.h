/* Watches for the end of a process. */
#ifndef BS_PROCESS_H
#define BS_PROCESS_H

#include "core/base/error.h"

/* A descriptor that is readable once the process has ended. */
int bs_process_watch(int pid, struct bs_error *error);

#endif
