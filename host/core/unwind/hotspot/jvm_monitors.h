/* Reads the monitor behind a contended `synchronized`: the class of its object, and its owner. */
#ifndef BS_JVM_MONITORS_H
#define BS_JVM_MONITORS_H

#include "core/unwind/hotspot/jvm_methods.h"

enum {
    BS_JVM_MONITOR_CANDIDATES = 5
};

struct bs_jvm_monitor {
    uint64_t address;
    char class[BS_JVM_NAME_BYTES];
    pid_t owner; /* in the JVM's PID namespace; 0 if it has none, or a virtual thread that is not mounted */
};

/* Returns false unless exactly one of the addresses is that of a monitor. */
bool bs_jvm_monitor_read(struct bs_jvm_reader *reader, const uint64_t candidates[BS_JVM_MONITOR_CANDIDATES],
                         struct bs_jvm_monitor *monitor);

#endif
