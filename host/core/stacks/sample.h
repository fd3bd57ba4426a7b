/* What a sampling event is asked to record, and how its samples are read. The two must agree. */
#ifndef BS_SAMPLE_H
#define BS_SAMPLE_H

#include "core/stacks/rings.h"
#include "core/symbols/kernel.h"
#include "core/symbols/names.h"

/* How much of the top of a user stack is copied. */
enum {
    BS_SAMPLE_STACK_BYTES = 8192
};

/* It points into its record. */
struct bs_sample {
    uint64_t period;
    uint64_t cgroup;
    struct bs_kernel_stack kernel;
    bool has_user;
    struct bs_user_stack user;
};

/* Without `threads`, a sample has its period and kernel stack only. */
void bs_sample_ask(struct perf_event_attr *attr, uint32_t frequency, bool threads);
void bs_sample_read(const struct bs_record *record, bool threads, struct bs_sample *sample);

#endif
