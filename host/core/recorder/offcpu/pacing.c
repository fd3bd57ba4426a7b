#include "core/recorder/offcpu/pacing.h"

#include <sys/param.h>

static const uint64_t MILLISECOND = 1000000;
static const uint64_t FASTEST_PACE = MILLISECOND, SLOWEST_PACE = 4096 * MILLISECOND;
static const uint64_t ROUND = 100 * MILLISECOND, CALM = 1000 * MILLISECOND;

enum {
    /* A long wait spans this many scans, so that one of them finds it even if they run late. */
    SCANS_PER_LONG_WAIT = 4,
    /* Scans take one part in this many of a CPU; more, down to the second figure, to honour a threshold. */
    SCAN_THRIFT = 20,
    LEAST_SCAN_THRIFT = 4,
    /* Sampling slows above the first share of a CPU, in percent, and recovers below the second. */
    MOST_BUSY = 25,
    LEAST_BUSY = 10,
    /* With fewer samples than this in a round, the cost came from opening files. */
    MANY_SAMPLES = 32,
};

static void set_scan_period(struct bs_pacing *pacing, uint64_t cost)
{
    uint64_t period = MIN(MAX(10 * MILLISECOND, SCAN_THRIFT * cost), pacing->threshold / SCANS_PER_LONG_WAIT);
    pacing->scan_period = MAX(period, MAX(MILLISECOND, LEAST_SCAN_THRIFT * cost));
    pacing->long_wait = MIN(pacing->threshold, SCANS_PER_LONG_WAIT * pacing->scan_period);
}

void bs_pacing_start(struct bs_pacing *pacing, uint64_t threshold, uint64_t now)
{
    *pacing = (struct bs_pacing){.threshold = threshold, .pace = FASTEST_PACE, .round_began = now};
    set_scan_period(pacing, 0);
}

void bs_pacing_crowded(struct bs_pacing *pacing, uint64_t now)
{
    pacing->pace = MIN(4 * pacing->pace, SLOWEST_PACE);
    pacing->crowded_at = now;
}

void bs_pacing_drained(struct bs_pacing *pacing, uint64_t samples, uint64_t cost, uint64_t now)
{
    pacing->samples += samples;
    pacing->busy += cost;
    if (now - pacing->round_began < ROUND)
        return;
    uint64_t percent = 100 * pacing->busy / (now - pacing->round_began);
    if (percent > MOST_BUSY && pacing->samples >= MANY_SAMPLES)
        pacing->pace = MIN(2 * pacing->pace, SLOWEST_PACE);
    else if (percent < LEAST_BUSY && now - pacing->crowded_at > CALM)
        pacing->pace = MAX(pacing->pace / 2, FASTEST_PACE);
    pacing->round_began = now;
    pacing->samples = pacing->busy = 0;
}

void bs_pacing_scanned(struct bs_pacing *pacing, uint64_t cost)
{
    /* One slow scan, which had a binary to read, must not space out the next ones. */
    set_scan_period(pacing, MIN(cost, pacing->scan_period / LEAST_SCAN_THRIFT * 3 / 2));
}
