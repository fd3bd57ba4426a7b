#include "core/recorder/offcpu/pacing.h"

#include <sys/param.h>

static const uint64_t MILLISECOND = 1000000;
static const uint64_t MIN_SAMPLE_INTERVAL = MILLISECOND, MAX_SAMPLE_INTERVAL = 4096 * MILLISECOND;
static const uint64_t ROUND = 100 * MILLISECOND, RECOVERY_DELAY = 1000 * MILLISECOND;

enum {
    /* A long wait spans this many scans, so that one of them finds it even if they run late. */
    SCANS_PER_LONG_WAIT = 4,
    /*
     * The scan period is this many times a scan's cost. To honour a threshold, it goes down to the second
     * factor.
     */
    SCAN_COST_FACTOR = 20,
    MIN_SCAN_COST_FACTOR = 4,
    /* Sampling slows above the first share of a CPU, in percent, and recovers below the second. */
    MAX_BUSY_PERCENT = 25,
    MIN_BUSY_PERCENT = 10,
    /* With fewer samples than this in a round, the cost came from opening files. */
    MANY_SAMPLES = 32,
};

static uint64_t period_for(const struct bs_pacing *pacing, uint64_t cost)
{
    uint64_t period =
        MIN(MAX(10 * MILLISECOND, SCAN_COST_FACTOR * cost), pacing->threshold / SCANS_PER_LONG_WAIT);
    return MAX(period, MAX(MILLISECOND, MIN_SCAN_COST_FACTOR * cost));
}

static void set_scan_period(struct bs_pacing *pacing, uint64_t period)
{
    pacing->scan_period = period;
    pacing->long_wait = MIN(pacing->threshold, SCANS_PER_LONG_WAIT * period);
}

void bs_pacing_start(struct bs_pacing *pacing, uint64_t threshold, uint64_t now)
{
    *pacing = (struct bs_pacing){
        .threshold = threshold, .sample_interval = MIN_SAMPLE_INTERVAL, .round_began = now};
    set_scan_period(pacing, period_for(pacing, 0));
}

void bs_pacing_backlog(struct bs_pacing *pacing, uint64_t now)
{
    pacing->sample_interval = MIN(4 * pacing->sample_interval, MAX_SAMPLE_INTERVAL);
    pacing->backlog_at = now;
}

void bs_pacing_drained(struct bs_pacing *pacing, uint64_t samples, uint64_t cost, uint64_t now)
{
    pacing->samples += samples;
    pacing->busy += cost;
    if (now - pacing->round_began < ROUND)
        return;
    uint64_t percent = 100 * pacing->busy / (now - pacing->round_began);
    if (percent > MAX_BUSY_PERCENT && pacing->samples >= MANY_SAMPLES)
        pacing->sample_interval = MIN(2 * pacing->sample_interval, MAX_SAMPLE_INTERVAL);
    else if (percent < MIN_BUSY_PERCENT && now - pacing->backlog_at > RECOVERY_DELAY)
        pacing->sample_interval = MAX(pacing->sample_interval / 2, MIN_SAMPLE_INTERVAL);
    pacing->round_began = now;
    pacing->samples = pacing->busy = 0;
}

void bs_pacing_scanned(struct bs_pacing *pacing, uint64_t cost)
{
    uint64_t before = pacing->scan_period;
    /* One slow scan, which had a binary to read, must not space out the next ones for long. */
    uint64_t period = period_for(pacing, MIN(cost, before / MIN_SCAN_COST_FACTOR * 3 / 2));
    /* Waits that began under the longer period must not turn long before a scan has seen them. */
    set_scan_period(pacing, MAX(period, before - before / SCANS_PER_LONG_WAIT));
}
