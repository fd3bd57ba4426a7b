/*
 * The kernel pauses an event that has taken more than a tick's worth of samples since its CPU's last tick. An
 * idle CPU has no ticks, so there a timer is paused at any frequency, and misses the interrupts and the short
 * runs that follow. A new event starts from zero, so the timers of such CPUs are replaced in time.
 */
#ifndef BS_THROTTLE_H
#define BS_THROTTLE_H

#include "core/perf/rings.h"

struct bs_throttle;

struct bs_throttle *bs_throttle_open(struct bs_rings *rings, struct bs_error *error);
void bs_throttle_close(struct bs_throttle *throttle); /* takes NULL */

/* A timer with this period, in nanoseconds, samples all that the CPU does; -1 is each CPU. */
void bs_throttle_guard(struct bs_throttle *throttle, int cpu, uint64_t period);

/* Give it every record of the rings, and tell it when the events are enabled and disabled. */
void bs_throttle_take(struct bs_throttle *throttle, const struct bs_record *record);
void bs_throttle_enable(struct bs_throttle *throttle, bool enabled);

/* After each round: replaces the timers that are near their limit. The rings' descriptor turns readable when
 * that is due again. */
void bs_throttle_prevent(struct bs_throttle *throttle);

struct bs_pauses {
    uint64_t busy;       /* how many began while a thread ran */
    uint64_t idle_ns;    /* the length of the others, summed over CPUs */
    uint64_t guarded_ns; /* for how long timers were enabled, likewise */
};

struct bs_pauses bs_throttle_pauses(const struct bs_throttle *throttle);

#endif
