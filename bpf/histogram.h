/* The buckets of histograms. lua/bpfscript/counts/histogram.lua has their bounds. */
#ifndef BS_BPF_HISTOGRAM_H
#define BS_BPF_HISTOGRAM_H

#include "kernel.h"
#include "probe.h"

/* Without branches, which the verifier would follow one by one for every meter. */
static __always_inline __u64 bucket_of(__u64 cost)
{
    __u64 shift = 0;
#pragma unroll
    for (__u64 step = 32; step > 0; step /= 2) {
        __u64 above = -(cost >> (shift + step + PROBE_BUCKET_BITS));
        barrier_var(above);
        shift += (above >> 63) * step;
    }
    return (shift << PROBE_BUCKET_BITS) + (cost >> shift);
}

#endif
