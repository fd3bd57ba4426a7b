/* An off-CPU recording: the probes, the naming of their stacks, and the ledger. See docs/api/offcpu.md. */
#ifndef BS_OFFCPU_RECORDER_H
#define BS_OFFCPU_RECORDER_H

#include <linux/perf_event.h>
#include <sys/types.h>

#include "core/recorder/offcpu/probes.h"
#include "core/recorder/offcpu/wall_profile.h"

struct bs_offcpu_options {
    struct bs_probes_options probes; /* the sizes in it are set from `memory` */
    size_t memory;
    uint64_t threshold;
    uint32_t frequency;               /* of on-CPU samples, or 0 for none */
    const char *cgroup_mount, *symfs; /* may be NULL */
    const pid_t *followed;            /* the processes whose mappings are followed from the start */
    size_t followed_count;
};

struct bs_offcpu_losses {
    uint64_t records;   /* stacks and ends of waits that found the ring full */
    uint64_t stacks;    /* long waits that ended before their user stack was read */
    uint64_t threads;   /* ended threads whose time is known only as a sum */
    uint64_t untracked; /* threads for which the kernel had no memory */
    uint64_t unread;    /* threads whose books were still torn when a cut gave up */
    uint64_t switches;  /* that were not seen */
    uint64_t labels;    /* changes of name or cgroup that found no room */
    uint64_t waits;     /* long ones that found their list full */
    uint64_t mappings, samples;
    bool table_full, kernel_hidden;
};

enum {
    BS_OFFCPU_DESCRIPTORS = 4
};

struct bs_offcpu;

struct bs_offcpu *bs_offcpu_open(const struct bs_offcpu_options *options, struct bs_error *error);
void bs_offcpu_close(struct bs_offcpu *recorder); /* takes NULL */

/* Adds an event to the on-CPU sampling. It needs a frequency, and comes before the first start. */
int bs_offcpu_sample(struct bs_offcpu *recorder, const struct perf_event_attr *event, const char *name,
                     int cpu, struct bs_error *error);

/* Opens a window. `held` is a target that counts from its exec on, or 0. */
int bs_offcpu_start(struct bs_offcpu *recorder, pid_t held, struct bs_error *error);

/* Closes the window with a last cut, and detaches whatever the result. */
int bs_offcpu_stop(struct bs_offcpu *recorder, struct bs_error *error);

/* Call when a descriptor is readable, or `*delay` nanoseconds have passed. */
int bs_offcpu_tend(struct bs_offcpu *recorder, uint64_t *delay, struct bs_error *error);
size_t bs_offcpu_descriptors(const struct bs_offcpu *recorder, int descriptors[BS_OFFCPU_DESCRIPTORS]);

/* Brings the sheet up to the present, if a window is open. It stays at that cut until the next call. */
int bs_offcpu_cut(struct bs_offcpu *recorder, struct bs_error *error);
const struct bs_sheet *bs_offcpu_sheet(const struct bs_offcpu *recorder);

/* The on-CPU samples, in the event's own unit. They say how the sheet's running time splits. */
struct bs_stack_table *bs_offcpu_samples(const struct bs_offcpu *recorder);

/* Forgets everything up to the last cut. */
int bs_offcpu_renew(struct bs_offcpu *recorder, struct bs_error *error);

/* Like the sheet's times, it is on the clock of bs_kernel_now. */
uint64_t bs_offcpu_started_at(const struct bs_offcpu *recorder);

/* Since the first start. */
struct bs_offcpu_losses bs_offcpu_losses(const struct bs_offcpu *recorder);

#endif
