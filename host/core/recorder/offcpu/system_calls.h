/* What the causes of waits need to know of each system call. */
#ifndef BS_OFFCPU_SYSTEM_CALLS_H
#define BS_OFFCPU_SYSTEM_CALLS_H

#include "offcpu.h"

/* Gives each number its offcpu_call. */
void bs_system_calls_classify(__u8 calls[OFFCPU_SYSTEM_CALLS]);

/* For each number its name, but one for all variants of a call: "read" for recvmsg. NULL if it is unknown. */
void bs_system_calls_name(const char *names[OFFCPU_SYSTEM_CALLS]);

#endif
