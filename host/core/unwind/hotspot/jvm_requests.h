/* Asks a reader about one JVM. Every answer also brings the count of its cycles of unloading up to date. */
#ifndef BS_JVM_REQUESTS_H
#define BS_JVM_REQUESTS_H

#include "core/unwind/hotspot/jvm_code.h"
#include "core/unwind/hotspot/jvm_cycles.h"
#include "core/unwind/hotspot/jvm_monitors.h"
#include "core/unwind/runtime.h"

struct bs_jvm {
    struct bs_jvm_layout layout;
    enum bs_jvm_status status;
    struct bs_jvm_cycles cycles;
    uint64_t failed_at; /* when it last could not be read, or 0 */
};

/* Loads the layout if that is not ready, and reads the counters, unless that was done after the stack. */
void bs_jvm_catch_up(struct bs_jvm *jvm, struct bs_walk *walk);

enum bs_jvm_outcome {
    JVM_UNANSWERED,
    JVM_NOT_FOUND,
    JVM_FOUND
};

/* Calls `take` if it finds the place. */
enum bs_jvm_outcome bs_jvm_ask_code(struct bs_jvm *jvm, struct bs_walk *walk,
                                    const struct bs_jvm_place *place,
                                    void (*take)(void *context, const struct bs_jvm_code *code),
                                    void *context);

/* Sets the monitor's address, and all of the lock but its kind. */
enum bs_jvm_outcome bs_jvm_ask_monitor(struct bs_jvm *jvm, struct bs_walk *walk,
                                       const uint64_t candidates[BS_JVM_MONITOR_CANDIDATES],
                                       uint64_t *address, struct bs_runtime_lock *lock);

#endif
