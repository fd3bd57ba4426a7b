/* /tmp/perf-PID.map, in which a JIT compiler names its code: lines of "START SIZE NAME". */
#ifndef BS_PERF_MAP_H
#define BS_PERF_MAP_H

#include <stdint.h>
#include <time.h>

#include "core/symbols/process_root.h"

#define BS_MAX_PERF_MAP_BYTES (256 << 20)

struct bs_perf_map;

/* `start_time` is when the process began, by the clock of file times. NULL for want of memory. */
struct bs_perf_map *bs_perf_map_new(pid_t pid, time_t start_time);
void bs_perf_map_free(struct bs_perf_map *map); /* takes NULL */

/*
 * Looks for the file, and gives a handle with which it can be read when the process and its /tmp have gone;
 * or -1. This and the next can block for good, so they belong in a request's `run`.
 */
int bs_perf_map_look(struct bs_perf_map *map, pid_t tid, const struct bs_process_root *root);

/* Reads what has been written to the file since the last call. */
void bs_perf_map_read(struct bs_perf_map *map, int handle);

/* The name, which holds until the next read; or NULL. Where entries overlap, the later one counts. */
const char *bs_perf_map_find(const struct bs_perf_map *map, uint64_t address);

#endif
