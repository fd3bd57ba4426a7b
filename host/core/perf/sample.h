/* What a sampling event is asked to record, and how its samples are read. The two must agree. */
#ifndef BS_SAMPLE_H
#define BS_SAMPLE_H

#include "core/perf/raw_stack.h"
#include "core/perf/rings.h"
#include "stack_parts.h"

/* It points into its record. */
struct bs_sample {
    uint64_t period;
    uint64_t cgroup;
    struct bs_kernel_stack kernel;
    bool has_user;
    bool is_unfiltered; /* it is of the second clock: see bs_sample_ask_unfiltered */
    struct bs_user_stack user;
};

struct bs_sample_form {
    uint32_t frequency; /* samples a second on a busy CPU */
    uint64_t period;    /* or, unless 0, a sample for so many events or nanoseconds */
    bool threads;       /* without, a sample is of the kernel, and has no user stack */
    bool labels;        /* it has its cgroup, and records tell of threads; `threads` needs that */
    uint32_t stack_bytes;
    bool has_unfiltered; /* there may be a second clock */
};

/* How much of the top of a user stack the kernel copies into each sample. */
uint32_t bs_sample_stack_bytes(struct stack_copying copying);

void bs_sample_ask(struct perf_event_attr *attr, const struct bs_sample_form *form);

/* Makes a clock that has been asked for a frequency into a second one, whose samples can be told from its. */
void bs_sample_ask_unfiltered(struct perf_event_attr *attr, const struct bs_sample_form *form);

void bs_sample_read(const struct bs_record *record, const struct bs_sample_form *form,
                    struct bs_sample *sample);

bool bs_event_is_clock(const struct perf_event_attr *attr);

#endif
