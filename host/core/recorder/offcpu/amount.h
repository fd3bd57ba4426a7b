/* Arithmetic on the time and the number of waits. */
#ifndef BS_OFFCPU_AMOUNT_H
#define BS_OFFCPU_AMOUNT_H

#include <math.h>

#include "offcpu.h"

/* Nanoseconds in a bucket's own state, nanoseconds queued, and the number of waits. */
struct bs_amount {
    double time, queued, count;
};

static inline struct bs_amount bs_amount_of(const struct offcpu_sums *sums)
{
    return (struct bs_amount){(double)sums->time, (double)sums->queued, (double)sums->count};
}

static inline struct bs_amount bs_amount_plus(struct bs_amount a, struct bs_amount b, double times)
{
    return (struct bs_amount){a.time + b.time * times, a.queued + b.queued * times,
                              a.count + b.count * times};
}

static inline struct bs_amount bs_amount_scaled(struct bs_amount amount, double times)
{
    return bs_amount_plus((struct bs_amount){0}, amount, times);
}

static inline double bs_amount_length(struct bs_amount amount)
{
    return amount.time + amount.queued;
}

/* An open wait's queued time is known only to within a tick, so one part can be below what was attributed. */
static inline struct bs_amount bs_amount_remainder(struct bs_amount whole, struct bs_amount attributed)
{
    struct bs_amount rest = bs_amount_plus(whole, attributed, -1);
    double length = fmax(bs_amount_length(rest), 0), queued = fmin(fmax(rest.queued, 0), length);
    return (struct bs_amount){length - queued, queued, fmax(rest.count, 0)};
}

#endif
