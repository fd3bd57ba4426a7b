/*
 * Runs a recording on two threads of its own, so that nothing its caller does can cost samples. The drain
 * thread only empties the kernel's rings into backlogs. The recorder thread does all the rest, these calls
 * included: each waits for it. docs/architecture.md has a diagram.
 *
 * In a child of the process that opened it, every call fails, and closing does nothing.
 */
#ifndef BS_RECORDER_H
#define BS_RECORDER_H

#include "core/points/point_programs.h"
#include "core/recorder/recording.h"

struct bs_recorder;

struct bs_recorder *bs_recorder_open(const struct bs_recording_options *options, struct bs_error *error);
void bs_recorder_close(struct bs_recorder *recorder); /* takes NULL */

/* As bs_sampler_choose. It comes before the events. */
int bs_recorder_choose(struct bs_recorder *recorder, const struct bs_target_set *targets, pid_t held,
                       struct bs_error *error);

/* As bs_sampler_add. It needs a frequency or a period, and comes before the first start. */
int bs_recorder_sample(struct bs_recorder *recorder, const struct perf_event_attr *event, const char *name,
                       const struct bs_sampler_place *place, struct bs_error *error);

/* As bs_symbolizer_follow. It does nothing where programs are sampled. */
int bs_recorder_follow(struct bs_recorder *recorder, pid_t pid, struct bs_error *error);

/* As bs_bpf_code_learn. */
int bs_recorder_learn(struct bs_recorder *recorder, uint32_t program_id, struct bs_error *error);

/* For the programs that mark the spans of a recording that has them. The descriptors stay the recorder's. */
int bs_recorder_span_maps(struct bs_recorder *recorder, struct bs_span_maps *maps, struct bs_error *error);

/* As those of bs_recording. */
int bs_recorder_start(struct bs_recorder *recorder, pid_t held, struct bs_error *error);
int bs_recorder_stop(struct bs_recorder *recorder, struct bs_error *error);
int bs_recorder_read(struct bs_recorder *recorder, struct bs_result_request request,
                     struct bs_recording_result *result, struct bs_error *error);

#endif
