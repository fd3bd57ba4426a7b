/* On-CPU sampling: unwinds and symbolizes a perf event's samples, and sums them in a stack table. */
#ifndef BS_SAMPLER_H
#define BS_SAMPLER_H

#include <linux/perf_event.h>
#include <sys/types.h>

#include "core/bpf/target_set.h"
#include "core/recorder/sample_extension.h"
#include "core/recorder/stack_table.h"
#include "core/recorder/symbolizers.h"

struct bs_sampler;

struct bs_sampler_options {
    struct bs_stack_table *table;
    /* Without one for user stacks, only samples inside BPF programs are kept. */
    struct bs_symbolizers symbolizers;
    bool payers;        /* those are labelled with the thread or the interrupt that ran the program */
    uint32_t frequency; /* samples a second on a busy CPU */
    uint64_t period;    /* or, unless 0, a sample for so many events or nanoseconds */
    bool is_estimate;   /* totals are scaled up from some of the events */
    size_t backlog_bytes;
    struct stack_copying copying;
    struct bs_span_recorder *spans; /* unless it is NULL, it gets the samples in place of the table */
};

/* Where to sample. */
struct bs_sampler_place {
    pid_t tid;          /* -1 for any */
    pid_t pid;          /* the thread's process, with `only_threads` */
    bool inherit;       /* also the threads and processes that it starts */
    bool only_threads;  /* of those */
    const char *cgroup; /* its folder, or NULL */
    int cpu;            /* below OFFCPU_MAX_CPUS */
};

struct bs_sampler *bs_sampler_open(const struct bs_sampler_options *options, struct bs_error *error);
void bs_sampler_close(struct bs_sampler *sampler); /* takes NULL */

/*
 * Events on whole CPUs keep only the samples for which this perf_event program returns 1. Call it first. If
 * it adds parts to them, `object` is the one that it is from, and otherwise NULL.
 */
void bs_sampler_filter(struct bs_sampler *sampler, int program, const struct bpf_object *object);

/* For a runtime that wants to add to the samples of a running sampler. NULL if nothing can be added. */
const struct bs_sample_extension *bs_sampler_extend(struct bs_sampler *sampler);

/* Takes note of new mappings, and of the runtimes in them. bs_sampler_drain does that too. */
int bs_sampler_follow(struct bs_sampler *sampler, struct bs_error *error);

/* Why nothing is added to the samples, for a note; or NULL. */
const char *bs_sampler_copy_obstacle(const struct bs_sampler *sampler);

/*
 * The same with a filter of the sampler's own: see bs_sample_filter_open. A failure changes nothing. Samples
 * of programs are all kept, and those of other threads have no labels; there, each call adds to the targets.
 */
int bs_sampler_choose(struct bs_sampler *sampler, const struct bs_target_set *targets, pid_t held,
                      struct bs_error *error);

/* `event` has the type, the configs and the modifiers. Nothing is sampled until bs_sampler_enable. */
int bs_sampler_add(struct bs_sampler *sampler, const struct perf_event_attr *event, const char *name,
                   const struct bs_sampler_place *place, struct bs_error *error);

int bs_sampler_enable(struct bs_sampler *sampler, bool enabled, struct bs_error *error);

struct bs_sample_queue *bs_sampler_queue(const struct bs_sampler *sampler);

/* The thread is about to exec a command. Until it does, it runs our code, and its samples are dropped. */
void bs_sampler_await_exec(struct bs_sampler *sampler, pid_t tid);

/*
 * Adds the samples up to the time `until` to the table, but stops once the clock has passed `deadline`. Call
 * it a few times a second, so that the names of threads are read before they exit. A row's total is in
 * events, or in nanoseconds for a clock. The idle loop is left out, unless the event is a tracepoint or a
 * software count.
 */
int bs_sampler_drain(struct bs_sampler *sampler, uint64_t until, uint64_t deadline, struct bs_error *error);

/* The time before which no sample is left. */
uint64_t bs_sampler_horizon(const struct bs_sampler *sampler);

/*
 * Sets the counts of samples; the length must be set already. Unless programs are sampled, it adds the
 * samples that the rings have lost to the table, under "[lost]".
 */
void bs_sampler_count(struct bs_sampler *sampler, uint64_t counts[BS_RECORDER_COUNTS]);

#endif
