/* What /proc says of a process. One that has gone, or may not be looked at, is no error. */
#ifndef BS_PROC_H
#define BS_PROC_H

#include "core/base/error.h"
#include "core/perf/registers.h"
#include "core/symbols/mapped_file.h"

/* A thread through which the address space can be reached: `pid` itself, unless the first thread has ended.
 */
pid_t bs_proc_living_thread(pid_t pid);

/* Calls `visit` for each mapping of code, and stops with -1 if it gives -1. */
typedef int bs_mapped_visitor(void *context, const struct bs_mapped *mapped, struct bs_error *error);
int bs_proc_mappings(pid_t tid, bs_mapped_visitor *visit, void *context, struct bs_error *error);

/* Removes the " (deleted)" that the kernel puts after a path. */
void bs_proc_trim_deleted(char *path);

struct bs_credentials {
    uid_t user;    /* who owns the files that it creates */
    pid_t own_pid; /* in its own namespace */
};

/* Leaves alone what it cannot learn. */
void bs_proc_credentials(pid_t tid, struct bs_credentials *credentials);

/* By the clock of file times, or 0. */
time_t bs_proc_start_time(pid_t pid);

/* The stack pointer and program counter of a thread that is blocked. */
bool bs_proc_registers(pid_t tid, struct bs_registers *registers);

/* A descriptor of the address space, or -1. */
int bs_proc_memory(pid_t tid);

#endif
