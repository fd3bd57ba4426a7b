/* The kernel's side of an off-CPU recording: the programs, and the three ways in which their data comes out.
 */
#ifndef BS_OFFCPU_PROBES_H
#define BS_OFFCPU_PROBES_H

#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"
#include "offcpu.h"

struct bs_probes_options {
    struct offcpu_settings settings; /* ring_bytes is a power of two */
    const struct offcpu_wanted *wanted;
    size_t wanted_count;
    uint32_t filed_threads; /* how many ended threads can wait to be taken */
    bool wakers;
};

/* Each gets data that holds until it returns; a negative result ends the round. */
typedef int (*bs_record_handler)(void *context, const struct offcpu_record *record, struct bs_error *error);
typedef int (*bs_books_handler)(void *context, const struct offcpu_books *books, struct bs_error *error);

struct bs_probes;

struct bs_probes *bs_probes_open(const struct bs_probes_options *options, struct bs_error *error);
void bs_probes_close(struct bs_probes *probes); /* takes NULL */

/* Comes before any of the following. */
int bs_probes_map_ring(struct bs_probes *probes, struct bs_error *error);

volatile struct offcpu_controls *bs_probes_controls(struct bs_probes *probes);
volatile struct offcpu_report *bs_probes_report(struct bs_probes *probes);

/* Attaches, and gives the targets blank books. Nothing is counted until `started_at` is set. */
int bs_probes_attach(struct bs_probes *probes, struct bs_error *error);
void bs_probes_detach(struct bs_probes *probes);

/* A perf_event program that passes the samples of the targets, and no others. */
int bs_probes_sample_filter(const struct bs_probes *probes);

/* Readable when the ring is filling up. */
int bs_probes_descriptor(const struct bs_probes *probes);

/* Whether the ring is over half full. */
bool bs_probes_crowded(const struct bs_probes *probes);

/* Every record that was sent before the call, and none that comes during it. */
int bs_probes_drain(struct bs_probes *probes, bs_record_handler handle, void *context,
                    struct bs_error *error);

/*
 * Brings names and cgroups up to date, and reads the stacks of open waits; the ring is drained along the way.
 * An `age` of 0 takes all that are new.
 */
int bs_probes_scan(struct bs_probes *probes, uint64_t age, bs_record_handler handle, void *context,
                   struct bs_error *error);

/* The books of the living, as of `cut_at`. */
int bs_probes_audit(struct bs_probes *probes, bs_books_handler handle, void *context, struct bs_error *error);

/* Takes the books that are closed. With `closing`, also shows those that will be closed soon. */
int bs_probes_take_filed(struct bs_probes *probes, bool closing, bs_books_handler handle, void *context,
                         struct bs_error *error);

#endif
