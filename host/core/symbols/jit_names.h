/* Keeps up with the perf map of one address space. */
#ifndef BS_JIT_NAMES_H
#define BS_JIT_NAMES_H

#include <time.h>

#include "core/symbols/requests.h"

struct bs_jit_names;

/* `start_time` is as for bs_perf_map_new. NULL for want of memory. */
struct bs_jit_names *bs_jit_names_new(struct bs_requests *requests, pid_t pid, time_t start_time);
void bs_jit_names_free(struct bs_jit_names *names); /* takes NULL */

/*
 * Code was mapped at `time`. Gets hold of the file, so that it can be read when the process and its /tmp have
 * gone. `*root` is the process's, and is brought up to date.
 */
void bs_jit_names_expect(struct bs_jit_names *names, pid_t tid, struct bs_process_root **root, uint64_t time);

/* Reads the file first, unless it was read after `time`. The name holds until the next read; or is NULL. */
const char *bs_jit_names_find(struct bs_jit_names *names, pid_t tid, struct bs_process_root **root,
                              uint64_t address, uint64_t time);

#endif
