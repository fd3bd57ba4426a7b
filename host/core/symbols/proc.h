/* What /proc says of a process. One that has gone, or may not be looked at, is no error. A stuck
 * process can block these calls for good, so they belong in a request's `run`. */
#ifndef BS_PROC_H
#define BS_PROC_H

#include <limits.h>

#include "arguments.h"
#include "core/perf/registers.h"
#include "core/symbols/mapped_file.h"
#include "core/system/files.h"

/* A thread through which the address space can be reached: `pid` itself, unless the first thread has ended.
 */
pid_t bs_proc_living_thread(pid_t pid);

/* Fills an empty `maps` with the text of /proc/TID/maps. The caller frees it. */
void bs_proc_maps(pid_t tid, bs_bytes *maps);

/* A zeroed value is at the start. */
struct bs_maps_cursor {
    size_t position;
    char *line;
    struct bs_mapped below; /* the mapping of any kind before the one that was found; of inode 0 for none */
};

/*
 * Finds the next mapping of code in that text, and sets the fields that the text has.
 * `mapped->path` then points into it.
 */
bool bs_proc_next_mapping(bs_bytes *maps, struct bs_maps_cursor *cursor, struct bs_mapped *mapped);

/* Removes the " (deleted)" that the kernel puts after a path. */
void bs_proc_trim_deleted(char *path);

struct bs_credentials {
    uid_t user;    /* who owns the files that it creates */
    pid_t own_pid; /* in its own namespace */
};

/* Leaves alone what it cannot learn. */
void bs_proc_credentials(pid_t tid, struct bs_credentials *credentials);

/* Our id of the thread of `pid` that has `own_tid` in its own namespace, and its name; or 0. */
pid_t bs_proc_find_thread(pid_t pid, pid_t own_tid, char comm[16]);

struct bs_proc_identity {
    char comm[16]; /* empty if the process has gone */
    pid_t parent;
    bool is_of_command;
    char executable[PATH_MAX];
    char arguments[ARGUMENT_BYTES + 1]; /* the one more tells that they were cut */
    size_t argument_size;
};

/*
 * Fills a zeroed identity, through the living thread `tid`. It reads the arguments only with `all_arguments`,
 * or if the process is `command` or a descendant. `command` may be 0.
 */
void bs_proc_identify(pid_t pid, pid_t tid, pid_t command, bool all_arguments,
                      struct bs_proc_identity *identity);

/* By the clock of file times, or 0. */
time_t bs_proc_start_time(pid_t pid);

/* Addresses that the kernel sets at the end of an exec. They are 0 until then, or if they are not known. */
struct bs_proc_landmarks {
    uint64_t start_code, end_code, start_stack;
};

struct bs_proc_landmarks bs_proc_landmarks(pid_t tid);

/* The id of a thread in its own namespace, or 0. */
pid_t bs_proc_own_tid(pid_t tid);

/* Whether a thread has had a CPU just `runs` times. If that is 0, whether it is blocked with those registers.
 */
bool bs_proc_has_not_run(pid_t tid, uint64_t runs, const struct bs_registers *registers);

/* Gives the number of bytes that it could read. */
size_t bs_proc_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size);

/*
 * Reads the memory of a thread that is blocked with that stack pointer and program counter, both before and
 * after the read. Gives the number of bytes, which is 0 otherwise.
 */
size_t bs_proc_read_asleep(pid_t tid, const struct bs_registers *registers, uint64_t address, void *bytes,
                           size_t size);

#endif
