/*
 * A JVM is read some time after a stack was taken, and may have freed code and methods meanwhile. But what
 * runs at one moment is freed only by a cycle of unloading that starts later. So counting those cycles tells
 * whether what we read was there for the stack.
 */
#ifndef BS_JVM_CYCLES_H
#define BS_JVM_CYCLES_H

#include <time.h>

#include "core/unwind/hotspot/jvm_methods.h"

enum {
    BS_JVM_CYCLE_HISTORY = 64
};

/* The JVM's own counters. */
struct bs_jvm_counters {
    uint64_t epoch, sweeps;
    uint32_t collections, full_collections, unloading_cycle;
};

/* Times are those of bs_kernel_now. A zeroed value has no reading. */
struct bs_jvm_cycles {
    struct bs_jvm_counters counters;
    uint64_t read_at;
    int64_t started, finished;
    size_t changes;
    struct bs_jvm_cycle_start {
        uint64_t time; /* from which on at least that many had started */
        int64_t started;
    } history[BS_JVM_CYCLE_HISTORY];
};

/* Returns false if the process is no longer that JVM. */
bool bs_jvm_counters_read(struct bs_jvm_reader *reader, struct bs_jvm_counters *counters);

struct bs_jvm_reading {
    struct bs_jvm_counters counters;
    uint64_t from, until; /* between which they were read */
    uint64_t stack_time;  /* of the stack for which they were */
    time_t age;           /* of the process, in seconds; or 0 */
};

void bs_jvm_cycles_add(struct bs_jvm_cycles *cycles, const struct bs_jvm_layout *layout,
                       const struct bs_jvm_reading *reading);

/* At least this many had started by then. */
int64_t bs_jvm_cycles_started(const struct bs_jvm_cycles *cycles, uint64_t time);

/* Whether no more than `finished` had finished by then. */
bool bs_jvm_cycles_cover(const struct bs_jvm_cycles *cycles, uint64_t time);

#endif
