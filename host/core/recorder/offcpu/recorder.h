/*
 * The off-CPU recorder. It reads totals and records from the BPF programs, symbolizes the stacks, and builds
 * a wall-time profile through the thread table. docs/off-cpu.md explains the method.
 */
#ifndef BS_OFFCPU_RECORDER_H
#define BS_OFFCPU_RECORDER_H

#include <linux/perf_event.h>
#include <sys/types.h>

#include "core/recorder/offcpu/probes.h"
#include "core/recorder/offcpu/wall_profile.h"

struct bs_recorder_options {
    struct bs_probes_options probes; /* the sizes in it are set from `memory` */
    size_t memory;
    uint64_t threshold;
    uint32_t frequency;               /* of on-CPU samples, or 0 for none */
    const char *cgroup_mount, *symfs; /* may be NULL */
    const pid_t *followed;            /* the processes whose mappings are followed from the start */
    size_t followed_count;
};

struct bs_recorder_losses {
    uint64_t records;   /* stacks and ends of waits that found the ring full */
    uint64_t stacks;    /* long waits that ended before their user stack was read */
    uint64_t threads;   /* ended threads whose time is known only as a sum */
    uint64_t untracked; /* threads for which the kernel had no memory */
    uint64_t unread;    /* threads whose seqlock was still held when a snapshot gave up */
    uint64_t switches;  /* that the kernel did not report */
    uint64_t labels;    /* changes of name or cgroup that found no room */
    uint64_t waits;     /* long waits that found their list full */
    uint64_t mappings, samples;
    bool table_full, kernel_hidden;
};

enum {
    BS_RECORDER_DESCRIPTORS = 4
};

struct bs_recorder;

struct bs_recorder *bs_recorder_open(const struct bs_recorder_options *options, struct bs_error *error);
void bs_recorder_close(struct bs_recorder *recorder); /* takes NULL */

/* Adds an event to the on-CPU sampling. It needs a frequency, and comes before the first start. */
int bs_recorder_sample(struct bs_recorder *recorder, const struct perf_event_attr *event, const char *name,
                       int cpu, struct bs_error *error);

/* Opens a window. `held` is the pid of a child whose time counts only from its exec, or 0. */
int bs_recorder_start(struct bs_recorder *recorder, pid_t held, struct bs_error *error);

/* Closes the window with a last snapshot, and detaches even if that fails. */
int bs_recorder_stop(struct bs_recorder *recorder, struct bs_error *error);

/* Call when a descriptor is readable, or `*delay` nanoseconds have passed. */
int bs_recorder_poll(struct bs_recorder *recorder, uint64_t *delay, struct bs_error *error);
size_t bs_recorder_descriptors(const struct bs_recorder *recorder, int descriptors[BS_RECORDER_DESCRIPTORS]);

/* Brings the profile up to the present, if a window is open. It stays so until the next poll or snapshot. */
int bs_recorder_snapshot(struct bs_recorder *recorder, struct bs_error *error);
const struct bs_wall_profile *bs_recorder_profile(const struct bs_recorder *recorder);

/* The on-CPU samples, in the event's own unit. The profile's running time is divided among them. */
struct bs_stack_table *bs_recorder_samples(const struct bs_recorder *recorder);

/* Forgets everything up to the last snapshot. */
int bs_recorder_reset(struct bs_recorder *recorder, struct bs_error *error);

/* Like the profile's times, it is on the clock of bs_kernel_now. */
uint64_t bs_recorder_started_at(const struct bs_recorder *recorder);

/* Counts the losses since the first start. */
struct bs_recorder_losses bs_recorder_losses(const struct bs_recorder *recorder);

#endif
