/*
 * The clock with which the kernel stamps perf records, and that bpf_ktime_get_ns reads. It is CLOCK_MONOTONIC
 * without the offset that a time namespace adds to what a process reads.
 */
#ifndef BS_CLOCK_H
#define BS_CLOCK_H

#include <stdint.h>
#include <time.h>

#include "core/base/error.h"

/* Learns the offset, or says why it cannot be known. Call it when a session opens; bs_rings_open does. */
int bs_kernel_clock_prepare(struct bs_error *error);

/* In nanoseconds. */
uint64_t bs_kernel_now(void);

/* What this process's CLOCK_MONOTONIC is ahead of that, in nanoseconds. */
int64_t bs_kernel_clock_offset(void);

/* The moment at which the kernel's CLOCK_BOOTTIME read `boot_time`, if the machine has not slept since. */
uint64_t bs_kernel_time_of(uint64_t boot_time);

/* That moment by the clock of file times. */
struct timespec bs_file_time_of(uint64_t time);

#endif
