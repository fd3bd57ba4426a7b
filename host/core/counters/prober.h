/*
 * A prober holds what the probes of one session share: their code, their options and their perf events.
 *
 * The skeleton is loaded once, against an empty program, and its relocated instructions are then loaded
 * again for each target. That spares a parse of the kernel's BTF for every program and every burst. It is
 * also the only way to attach again: the kernel lets a probe on a BPF program attach just once.
 */
#ifndef BS_PROBER_H
#define BS_PROBER_H

#include <stdbool.h>
#include <stdint.h>

#include "core/base/array.h"
#include "core/bpf/target_set.h"
#include "payer.h"
#include "probe.h"

struct bs_prober_options {
    uint32_t cpu_count; /* the highest possible CPU, and one */
    uint32_t event_count;
    uint64_t multiplexable; /* a bit for each meter whose event can be off the PMU */
    bool timed, by_verdict, with_histograms;
    enum payer_split split; /* not together with verdicts or histograms */
};

struct bs_prober;

/*
 * BS_UNSUPPORTED where the kernel refuses such probes. A split needs `targets`, which may be without ids. Its
 * probes count only those targets' runs, and it follows their new threads and children until it is freed.
 */
struct bs_prober *bs_prober_open(struct bs_prober_options options, const struct bs_target_set *targets,
                                 struct bs_error *error);
const struct bs_prober_options *bs_prober_options(const struct bs_prober *prober);

/* For bs_event_table_open. */
int bs_prober_events_map(const struct bs_prober *prober);

typedef BS_ARRAY(struct probe_references) bs_references;

/* How many references the kernel counts to each program. The list holds until the next call. */
const bs_references *bs_prober_references(struct bs_prober *prober, struct bs_error *error);

struct bs_prober_target {
    int program_fd;
    uint32_t function;                     /* its id in the program's BTF */
    int cpus_map, buckets_map, payers_map; /* the last two may be -1 */
};

/* The `verdict_offset` of a target's probe_cpu, or -1. */
int bs_prober_verdict_offset(const struct bs_prober *prober, struct bs_prober_target target,
                             struct bs_error *error);

/* Loads the entry or the exit probe for a target, and returns its descriptor. */
int bs_prober_load(const struct bs_prober *prober, bool exit, struct bs_prober_target target,
                   struct bs_error *error);

void bs_prober_free(struct bs_prober *prober);

#endif
