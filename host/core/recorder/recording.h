/*
 * One on-CPU or off-CPU recording: its sources, its table of stacks, and the segments that came before that
 * table. Only one thread may use it, except where a function says otherwise.
 */
#ifndef BS_RECORDING_H
#define BS_RECORDING_H

#include "core/recorder/offcpu/wall_recorder.h"
#include "core/recorder/recording_result.h"
#include "core/recorder/sampler.h"

struct bs_recording_options {
    size_t memory;
    uint64_t disk;
    const char *disk_folder;
    uint64_t last; /* unless 0, it keeps only about this many of the latest nanoseconds */

    bool threads;                     /* without, it keeps only the samples that fall in BPF programs */
    bool payers;                      /* and with this, those say who paid for the run */
    const char *cgroup_mount, *symfs; /* may be NULL */
    const char *quota_mount;          /* the cpu controller's, if it is not `cgroup_mount`; or NULL */
    pid_t command;                    /* as in bs_image_options, and the next too */
    bool keeps_command_lines;
    uint32_t frequency; /* as in bs_sampler_options; with neither, it takes no samples */
    uint64_t period;
    bool is_estimate;
    struct stack_copying copying;
    const struct bs_wall_options *waits; /* NULL for an on-CPU recording */
};

struct bs_recording {
    struct bs_stack_table table;
    struct bs_segments segments;
    struct bs_symbolizers symbolizers;
    struct bs_sampler *sampler;            /* may be NULL */
    struct bs_wall_recorder *wall;         /* likewise */
    struct bs_span_recorder *spans;        /* likewise; it belongs to `wall` */
    struct bs_timeline_recorder *timeline; /* may be NULL */
    uint64_t last;
    uint32_t labels_seen; /* those of the table whose processes are kept */
    bool is_running;
    bool is_in_batch; /* the last turn of unwinding left some samples */

    struct bs_checkpoint latest;         /* the last snapshot; while running, no earlier than the start */
    struct bs_checkpoint whole_began;    /* where the first segment, or else the table, begins */
    struct bs_checkpoint interval_began; /* its time is 0 until the interval has any, as is that above */
    uint64_t sealed_length;              /* the length at which the table was last renewed */
    uint64_t room_checked_at;            /* when the segments last had no room */
    struct bs_error failure;             /* the latest of those that it went on after */
};

struct bs_result_request {
    bool whole;         /* everything so far, and not only the current interval */
    bool ends_interval; /* the next interval begins where this result ends */
    bool forgets;       /* and everything before it is dropped */
};

/* Fills a zeroed recording, which must be closed even after a failure. */
int bs_recording_open(struct bs_recording *recording, const struct bs_recording_options *options,
                      struct bs_error *error);
void bs_recording_close(struct bs_recording *recording);

/* `held` is the pid of a child that counts only from its exec, or 0. */
int bs_recording_start(struct bs_recording *recording, pid_t held, struct bs_error *error);

/* It stops even if that fails. */
int bs_recording_stop(struct bs_recording *recording, struct bs_error *error);

/*
 * While it runs: does the work that is due, for a few milliseconds at most. Returns the nanoseconds after
 * which more is. Call it also after a collection, and when a symbolizer's descriptor is readable.
 */
uint64_t bs_recording_poll(struct bs_recording *recording);

/*
 * Moves what the kernel's rings hold to the backlogs. Any thread may call it. Returns the nanoseconds after
 * which that is due even if no ring's descriptor is readable, or UINT64_MAX.
 */
uint64_t bs_recording_collect(struct bs_recording *recording);

/* Fills a zeroed result. */
int bs_recording_read(struct bs_recording *recording, struct bs_result_request request,
                      struct bs_recording_result *result, struct bs_error *error);

#endif
