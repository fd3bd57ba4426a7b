/* What a recording holds for some period. It is a copy, and outlives the recording. */
#ifndef BS_RECORDING_RESULT_H
#define BS_RECORDING_RESULT_H

#include "core/recorder/offcpu/wall_profile.h"
#include "core/recorder/process_list.h"
#include "core/recorder/segments.h"
#include "core/recorder/spans/kept_spans.h"
#include "core/symbols/late_names.h"
#include "core/unwind/unwind_notes.h"

struct bs_result_wait {
    uint32_t sample; /* in `wait_keys` */
    bool unfinished;
    uint64_t begin, end;
};

/* A zeroed value is empty. Times are those of bs_kernel_now. */
struct bs_recording_result {
    uint64_t began; /* 0 if it has no time */
    uint64_t counts[BS_RECORDER_COUNTS];
    bool is_kernel_hidden;
    struct bs_error failure;  /* the latest of those that the counts have */
    struct bs_error obstacle; /* why the table could not be emptied, if it has overflowed */
    struct bs_unwind_notes unwind_notes;
    const char *copy_obstacle; /* as in bs_sample_extension */
    bs_late_names late_names;

    BS_ARRAY(struct bs_sample_table *) tables;
    double total, lost, truncated; /* as in bs_export */

    struct bs_sample_table *wait_keys; /* the stacks and labels of the long waits, or NULL */
    BS_ARRAY(struct bs_result_wait) waits;

    uint64_t timeline_from, timeline_until; /* 0 without a timeline */
    struct bs_log_extract timeline;
    struct bs_error timeline_obstacle; /* why its start was dropped, if it was */

    struct bs_process_list processes;
    struct bs_kept_spans spans;
};

int bs_result_add_tables(struct bs_recording_result *result, const struct bs_segments *segments,
                         const struct bs_stack_table *table, bool is_interval, struct bs_error *error);

/* Adds the parts of the long waits that lie between `began` and the profile's snapshot. */
int bs_result_add_waits(struct bs_recording_result *result, const struct bs_wall_profile *profile,
                        struct bs_error *error);

/* Adds what the timeline has between two checkpoints. */
int bs_result_add_timeline(struct bs_recording_result *result, struct bs_timeline_recorder *timeline,
                           const struct bs_checkpoint *from, const struct bs_checkpoint *until,
                           struct bs_error *error);

void bs_result_free(struct bs_recording_result *result);

#endif
