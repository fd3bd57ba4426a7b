/* The entry and exit probes on one function of one program, and what they have counted. */
#ifndef BS_PROGRAM_PROBE_H
#define BS_PROGRAM_PROBE_H

#include "core/bpf/statistics.h"
#include "core/counters/prober.h"

struct bs_program_probe;

/* What one CPU has counted for one return value or payer since the last take. */
struct bs_program_probe_counts {
    uint32_t cpu;
    bool has_verdict; /* false without `by_verdict`, and for the values that found no room */
    int32_t verdict;
    bool has_payer; /* likewise, with a split */
    struct payer_key payer;
    uint32_t meter_count;
    struct probe_cell cell;
    const struct probe_histogram *histograms; /* one for each meter, or NULL */
};

/* Without `by_payer` it counts all runs as one payer's, whatever the prober's targets and split. */
struct bs_program_probe *bs_program_probe_open(const struct bs_prober *prober, bool by_payer,
                                               struct bs_error *error);

/* While it is attached, the probe keeps the program loaded. `prober` must be the one it was opened with. */
int bs_program_probe_attach(struct bs_program_probe *probe, const struct bs_prober *prober, uint32_t program,
                            uint32_t function, struct bs_error *error);
void bs_program_probe_detach(struct bs_program_probe *probe);

/* Sees no more runs, but unlike after a detach its statistics can still be taken. */
void bs_program_probe_unlink(struct bs_program_probe *probe);

/* Gives the next cell that has changed, from `*cursor` on (0 at first); NULL after the last. */
const struct bs_program_probe_counts *bs_program_probe_take(struct bs_program_probe *probe, uint32_t *cursor);

/* The same for the cells of payers. Returns 1, or 0 after the last, and then begins again. */
int bs_program_probe_take_payer(struct bs_program_probe *probe, struct bs_program_probe_counts *news,
                                struct bs_error *error);

/* All the runs that it has seen, whether taken or not, and whether of targets or not. */
uint64_t bs_program_probe_runs(const struct bs_program_probe *probe);

/*
 * The exit probe's own statistics since the last call. Its `runs` are those for which run statistics were on,
 * and its `misses` those that began while it was running.
 */
struct bs_statistics bs_program_probe_take_statistics(struct bs_program_probe *probe);

/* All its runs since it was attached for which run statistics were on, whether taken or not. */
int bs_program_probe_timed_runs(const struct bs_program_probe *probe, uint64_t *runs, struct bs_error *error);

/* From now on, reads the counters twice at the end of each run: see probe.bpf.c. */
void bs_program_probe_reread(struct bs_program_probe *probe);

/* What to take off a cost before it goes in a histogram, for runs that are read once and twice. */
void bs_program_probe_set_overheads(struct bs_program_probe *probe, uint32_t meter, uint64_t once,
                                    uint64_t twice);

void bs_program_probe_free(struct bs_program_probe *probe);

#endif
