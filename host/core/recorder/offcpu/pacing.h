/*
 * Chooses how often stacks are sampled and open waits are scanned, so that the host's own work stays bounded.
 */
#ifndef BS_OFFCPU_PACING_H
#define BS_OFFCPU_PACING_H

#include <stdint.h>

struct bs_pacing {
    uint64_t threshold;
    uint64_t sample_interval; /* the mean for one bucket */
    uint64_t scan_period;     /* also the age from which a scan takes a wait */
    uint64_t long_wait;       /* from this length on, every wait is reported */

    uint64_t round_began, busy, samples, backlog_at;
};

void bs_pacing_start(struct bs_pacing *pacing, uint64_t threshold, uint64_t now);

/*
 * Call it when the ring has a backlog. On a busy machine that can happen while the host uses little CPU time.
 */
void bs_pacing_backlog(struct bs_pacing *pacing, uint64_t now);

/* `cost` is the processor time that the work took. */
void bs_pacing_drained(struct bs_pacing *pacing, uint64_t samples, uint64_t cost, uint64_t now);
void bs_pacing_scanned(struct bs_pacing *pacing, uint64_t cost);

#endif
