/*
 * Carries a sampling event's records from the perf rings into a backlog, in order of time. Any thread may
 * call these functions, but only one may read the backlog.
 *
 * While the backlog is over half full, samples are skipped at random, and the next one that is kept on the
 * same CPU gets their periods. So totals stay the same, and no stack is favoured.
 */
#ifndef BS_SAMPLE_QUEUE_H
#define BS_SAMPLE_QUEUE_H

#include "core/perf/sample.h"
#include "core/recorder/backlog.h"
#include "core/recorder/checkpoint.h"

struct bs_queued_record {
    struct bs_record record; /* a sample has no body, unless it is a struct stack_part for the next */
    struct bs_sample sample;
    uint64_t words[]; /* what the two point to */
};

struct bs_sample_queue;

struct bs_sample_queue *bs_sample_queue_open(const struct bs_sample_form *form, size_t backlog_bytes,
                                             struct bs_error *error);
void bs_sample_queue_close(struct bs_sample_queue *queue); /* takes NULL */

/* As the functions of rings.h. */
int bs_sample_queue_attach(struct bs_sample_queue *queue, const struct perf_event_attr *attr, pid_t pid,
                           int cpu, unsigned long flags, const char *what, struct bs_error *error);
int bs_sample_queue_filter(struct bs_sample_queue *queue, int program, struct bs_error *error);
void bs_sample_queue_unfilter(struct bs_sample_queue *queue);
int bs_sample_queue_open_outlets(struct bs_sample_queue *queue, int map, struct bs_error *error);
int bs_sample_queue_enable(struct bs_sample_queue *queue, bool enabled, struct bs_error *error);

/* Readable when a ring is filling up, or a timer must be replaced. */
int bs_sample_queue_descriptor(const struct bs_sample_queue *queue);

/* Empties the rings as far as the backlog has room. Returns the time up to which it has every record. */
uint64_t bs_sample_queue_collect(struct bs_sample_queue *queue);

/* Of struct bs_queued_record. */
struct bs_backlog *bs_sample_queue_backlog(struct bs_sample_queue *queue);
double bs_sample_queue_fullness(struct bs_sample_queue *queue); /* of that, from 0 to 1 */

/* Sets the counts of skipped and lost samples, and those of throttling. */
void bs_sample_queue_count(struct bs_sample_queue *queue, uint64_t counts[BS_RECORDER_COUNTS]);

#endif
