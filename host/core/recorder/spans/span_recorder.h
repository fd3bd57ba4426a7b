/*
 * The spans of an off-CPU recording. With them, the profile gets no time but theirs: that of each slow span
 * once it has ended, and that of the typical ones in sum. docs/spans.md explains the method.
 */
#ifndef BS_SPAN_RECORDER_H
#define BS_SPAN_RECORDER_H

#include "core/recorder/checkpoint.h"
#include "core/recorder/offcpu/wall_profile.h"
#include "core/recorder/spans/kept_spans.h"
#include "core/recorder/spans/span_stacks.h"

struct bs_span_options {
    uint64_t slower;
    bool has_text_labels;
};

struct bs_span_recorder;

/* `profile` stays the caller's, and need not have its table yet. For `share`, see memory_parts.h. */
struct bs_span_recorder *bs_span_recorder_open(struct bs_wall_profile *profile,
                                               const struct bs_span_options *options, size_t share,
                                               struct bs_error *error);
void bs_span_recorder_close(struct bs_span_recorder *recorder); /* takes NULL */

/* The map of struct span_sums, for the programs on probe points. */
int bs_span_recorder_sums(const struct bs_span_recorder *recorder);

/* `entry` has the stack, thread and causes of the wait that `record` ends. */
void bs_span_recorder_add_wait(struct bs_span_recorder *recorder, struct bs_wall_entry entry,
                               const struct offcpu_record *record);

/* The same for the wait that is open in `totals`. It is kept only if a span is stuck in it at the end. */
void bs_span_recorder_add_open_wait(struct bs_span_recorder *recorder, struct bs_wall_entry entry,
                                    const struct offcpu_totals *totals);

/* Whether the thread had a span open then. Ask in the order of time, as samples are added. */
bool bs_span_recorder_is_open(struct bs_span_recorder *recorder, uint32_t tid, uint64_t time);

/* An on-CPU sample. The ring must have been drained up to its time. */
void bs_span_recorder_add_sample(struct bs_span_recorder *recorder, const struct bs_row_key *key,
                                 uint64_t time, double period);

/* Takes any record but SPAN_WAIT_ENDED. */
void bs_span_recorder_read(struct bs_span_recorder *recorder, const struct span_record *record);

/* Adds the spans that had ended by `horizon`, before which no on-CPU sample is left. */
int bs_span_recorder_poll(struct bs_span_recorder *recorder, uint64_t horizon, struct bs_error *error);

/* The same, and it adds the typical spans so far and sets the counts of spans. At the `last` one, the open
 * spans count as unfinished. */
int bs_span_recorder_snapshot(struct bs_span_recorder *recorder, uint64_t horizon, bool last,
                              uint64_t counts[BS_RECORDER_COUNTS], struct bs_error *error);

/* Forgets the spans that are open, after the last snapshot. */
void bs_span_recorder_stop(struct bs_span_recorder *recorder);

struct bs_kept_spans *bs_span_recorder_kept(struct bs_span_recorder *recorder);

/* For the renewal of the stack table. */
void bs_span_recorder_carry_over(struct bs_span_recorder *recorder, struct bs_table_copy *copy);

/* As bs_span_stacks_change_keys, for a span that has not been settled. */
void bs_span_recorder_change_keys(struct bs_span_recorder *recorder, uint32_t tid, uint64_t tag,
                                  bs_key_changer *change, void *context);

#endif
