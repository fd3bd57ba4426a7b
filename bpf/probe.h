/* What the program probes share with the host. */
#ifndef BS_BPF_PROBE_H
#define BS_BPF_PROBE_H

#include <linux/types.h>

#define PROBE_MAX_EVENTS 32

/* Meter 0 is the clock, and meter N is the Nth perf event. */
#define PROBE_METERS (PROBE_MAX_EVENTS + 1)

enum probe_settings {
    PROBE_EVENT_COUNT = 0xff, /* a mask */
    PROBE_TIMED = 0x100,
    PROBE_BY_VERDICT = 0x200,
    PROBE_HISTOGRAMS = 0x400,
    PROBE_FINDS_VERDICT = 0x800, /* the kernel lacks bpf_get_func_ret, as before Linux 5.17 */
    /* The kernel lets a probe interrupt itself, as before 5.12. The highest flag, so that a test is one jump.
     */
    PROBE_UNGUARDED = 0x1000,
};

/* Each CPU keeps this many return values apart; the cell after them takes the rest. */
#define PROBE_VERDICTS 16
#define PROBE_CELLS (PROBE_VERDICTS + 1)
#define PROBE_VERDICT_TAKEN (1ULL << 32)

/* A histogram has 32 buckets to each power of two, so a bucket's middle is within 1.6% of all in it. */
#define PROBE_BUCKET_BITS 5
#define PROBE_COST_BITS 40
#define PROBE_BUCKETS ((PROBE_COST_BITS - PROBE_BUCKET_BITS + 1) << PROBE_BUCKET_BITS)

struct probe_cell {
    __u64 measured;
    __u64 lost;
    __u64 sums[PROBE_METERS];
    __u64 reread;                /* those of the measured runs that were read twice */
    __u64 rereads[PROBE_METERS]; /* what their second readings added */
    __u64 off[PROBE_METERS];     /* those of them for which the counter was off the PMU, and added nothing */
};

#define PROBE_REREAD (1ULL << 63)

/* Aligned so that no two CPUs write to one cache line. The cells that are not in use are left out. */
struct probe_cpu {
    __u64 run;      /* the run that `start` belongs to, or 0 */
    __u64 switches; /* its task's context switches when it began */
    __u64 reread;   /* PROBE_REREAD once counters take turns on this CPU's PMU, or when the host says so */
    __u64 start[PROBE_METERS];
    __u64 costs[PROBE_METERS];   /* the exit probe's scratch space */
    __u64 rereads[PROBE_METERS]; /* likewise */
    __u64 overheads[2]
                   [PROBE_METERS]; /* to take off for histograms: from runs that are read once, and twice */
    __u64 verdicts[PROBE_VERDICTS];
    __u64 verdict_offset; /* in the exit probe's context, with PROBE_FINDS_VERDICT */
    __u64 exiting;        /* the exit probe is running, with PROBE_UNGUARDED */
    __u64 misses;         /* the runs that ended meanwhile */
    __u64 takes_all;      /* it calibrates, so every run goes to `cells`, whoever pays */
    __u64 elsewhere;      /* the runs that are not in `cells`: those of payers' cells, and of no target */
    struct probe_cell cells[PROBE_CELLS];
} __attribute__((aligned(64)));

struct probe_references {
    __u32 program;
    __u32 count;
};

/* There is one for each CPU, cell in use and meter in use, in that order. */
struct probe_histogram {
    __u64 buckets[PROBE_BUCKETS];
};

#endif
