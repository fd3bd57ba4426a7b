/* The inside of a sampler, which only sampler.c and sampler_drain.c see. */
#ifndef BS_SAMPLER_STATE_H
#define BS_SAMPLER_STATE_H

#include "core/perf/comms.h"
#include "core/perf/held_parts.h"
#include "core/recorder/process_family.h"
#include "core/recorder/python_samples.h"
#include "core/recorder/sampler.h"

struct bs_sampler {
    struct bs_sampler_options options;
    struct bs_sample_form form;
    struct bs_sample_queue *queue;
    struct bs_sample_filter *own_filter; /* may be NULL */
    int filter;                          /* a program, or -1 */
    const struct bpf_object *filter_object;
    struct bs_sample_extension extension;
    struct bs_held_parts parts;
    struct python_samples_bpf *python; /* or NULL */
    struct bs_error python_failure;
    bool has_tried_python;
    bool is_clock, keeps_idle, is_per_thread;
    uint32_t awaited_tid;             /* or 0 */
    struct bs_comms *comms;           /* NULL where samples have no labels */
    struct bs_process_family *family; /* the targets where programs are sampled, or NULL */
    BS_ARRAY(pid_t) only_pids;        /* unless empty; old kernels sample their child processes too */
    bool is_sampled[OFFCPU_MAX_CPUS];
    unsigned cpu_count; /* of those */
    uint64_t horizon;

    uint64_t samples, nameless, exits;
    double periods,
        periods_kept; /* the sums for those samples, and for those of them that are in the table */
    uint64_t lost;    /* that are in the table */
    double lost_periods;
};

static inline bool bs_sampler_lists_pid(const struct bs_sampler *sampler, pid_t pid)
{
    for (size_t i = 0; i < sampler->only_pids.count; i++) {
        if (sampler->only_pids.items[i] == pid)
            return true;
    }
    return false;
}

#endif
