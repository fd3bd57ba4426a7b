/*
 * Loads and attaches the off-CPU programs, and reads their data: from the ring, from task iterators, and from
 * the map of saved totals.
 */
#ifndef BS_OFFCPU_PROBES_H
#define BS_OFFCPU_PROBES_H

#include <stddef.h>
#include <stdint.h>

#include "core/bpf/target_set.h"
#include "core/recorder/offcpu/record_ring.h"
#include "core/recorder/offcpu/task_walk.h"
#include "stack_parts.h"

struct bs_probes_options {
    struct offcpu_settings settings; /* ring_bytes is a power of two */
    struct bs_target_set targets;
    struct stack_copying copying;
    uint32_t max_saved; /* how many saved totals can wait to be taken */
};

/* The data is valid until the handler returns. A negative result ends the round. */
typedef int (*bs_totals_handler)(void *context, const struct offcpu_totals *totals, struct bs_error *error);

struct bs_probes;

struct bs_probes *bs_probes_open(const struct bs_probes_options *options, struct bs_error *error);
void bs_probes_close(struct bs_probes *probes); /* takes NULL */

/* Call it before any of the functions below. */
int bs_probes_map_ring(struct bs_probes *probes, size_t backlog_bytes, struct bs_error *error);
struct bs_record_ring *bs_probes_ring(const struct bs_probes *probes);

volatile struct offcpu_controls *bs_probes_controls(struct bs_probes *probes);
volatile struct offcpu_report *bs_probes_report(struct bs_probes *probes);

/* The targets' execs and renames that were noticed late, because the kernel skipped our programs. */
uint64_t bs_probes_skipped_names(const struct bs_probes *probes);
struct bpf_object *bs_probes_object(const struct bs_probes *probes);

/* Attaches, and gives the targets zeroed totals. Nothing is counted until `started_at` is set. */
int bs_probes_attach(struct bs_probes *probes, struct bs_error *error);
void bs_probes_detach(struct bs_probes *probes);

/* The descriptors of the map of totals and of the ring, for programs that take part in the recording. */
int bs_probes_thread_map(const struct bs_probes *probes);
int bs_probes_ring_map(const struct bs_probes *probes);

/* A perf_event program that passes the samples of the targets, and no others. */
int bs_probes_sample_filter(const struct bs_probes *probes);

/*
 * Brings names and cgroups up to date, and reads the stacks of open waits that are at least `age` old and
 * have not been read yet. It drains the ring along the way.
 */
int bs_probes_scan(struct bs_probes *probes, uint64_t age, bs_record_handler handle, void *context,
                   struct bs_error *error);

/* Reads the totals of the living threads, as of `snapshot_at`. */
int bs_probes_read_live(struct bs_probes *probes, bs_totals_handler handle, void *context,
                        struct bs_error *error);

/* Returns an iterator over the descriptors of all processes, which gives an offcpu_end for each that matters.
 */
int bs_probes_open_ends(struct bs_probes *probes, struct bs_error *error);

/* As bs_task_walker_read. */
int bs_probes_read_ends(struct bs_probes *probes, int iterator, struct bs_task_walk walk,
                        struct bs_error *error);

/* Takes the saved totals that are closed. With `closing`, it also reads those that will be closed soon. */
int bs_probes_take_saved(struct bs_probes *probes, bool closing, bs_totals_handler handle, void *context,
                         struct bs_error *error);

#endif
