/*
 * On-CPU sampling: symbolizes a perf event's samples and sums them in a stack table. Both bs.oncpu and
 * bs.offcpu use it, so the table and the symbolizers belong to the caller, who also drains the symbolizers
 * and makes them forget old mappings.
 */
#ifndef BS_SAMPLER_H
#define BS_SAMPLER_H

#include <linux/perf_event.h>
#include <sys/types.h>

#include "core/perf/cgroup_names.h"
#include "core/perf/throttle.h"
#include "core/recorder/stack_table.h"
#include "core/symbols/kernel_symbolizer.h"
#include "core/unwind/symbolizer.h"

struct bs_sampler;

struct bs_sampler_options {
    struct bs_stack_table *table;
    struct bs_kernel_symbolizer *kernel;
    /* NULL samples BPF programs: only samples inside one are kept, without their thread. */
    struct bs_symbolizer *user;
    uint32_t frequency;              /* samples a second on a busy CPU */
    uint64_t period;                 /* or, unless 0, a sample for so many events or nanoseconds */
    struct bs_cgroup_names *cgroups; /* with NULL, rows have no cgroup */
    uint32_t state;                  /* of the rows that it adds */
};

/* Where to sample. */
struct bs_sampler_place {
    pid_t tid;          /* -1 for any */
    pid_t pid;          /* the thread's process, with `only_threads` */
    bool inherit;       /* also the threads and processes that it starts */
    bool only_threads;  /* of those */
    const char *cgroup; /* its folder, or NULL */
    int cpu;            /* -1 for each */
};

struct bs_sampler_counts {
    uint64_t samples; /* that were read, whether kept or not */
    uint64_t lost;    /* that did not fit in a ring */
    struct bs_pauses pauses;
};

struct bs_sampler *bs_sampler_open(const struct bs_sampler_options *options, struct bs_error *error);
void bs_sampler_close(struct bs_sampler *sampler); /* takes NULL */

/* `event` has the type, the configs and the modifiers. Nothing is sampled until bs_sampler_enable. */
int bs_sampler_add(struct bs_sampler *sampler, const struct perf_event_attr *event, const char *name,
                   const struct bs_sampler_place *place, struct bs_error *error);
int bs_sampler_enable(struct bs_sampler *sampler, bool enabled, struct bs_error *error);

/* The thread is about to exec a command. Until it does, it runs our code, and its samples are dropped. */
void bs_sampler_await_exec(struct bs_sampler *sampler, pid_t tid);

/* After bs_sampler_add: see bs_rings_filter. */
int bs_sampler_filter(struct bs_sampler *sampler, int program, struct bs_error *error);

/* Later samples go to another table. */
void bs_sampler_redirect(struct bs_sampler *sampler, struct bs_stack_table *table);

/*
 * Readable when a ring is filling up, or a timer must be replaced. Drain a few times a second in any case, so
 * that the names of threads are read before they exit.
 */
int bs_sampler_descriptor(const struct bs_sampler *sampler);

/*
 * Adds the new samples to the table, and sets `horizon` to the time before which none is left. A row's total
 * is in events, or in nanoseconds for a clock. Unless programs are sampled, the samples that a ring lost are
 * added under "[lost]". The idle loop is left out, unless the event is a tracepoint or a software count.
 */
int bs_sampler_drain(struct bs_sampler *sampler, uint64_t *horizon, struct bs_error *error);

struct bs_sampler_counts bs_sampler_counts(const struct bs_sampler *sampler);

#endif
