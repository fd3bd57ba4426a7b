/*
 * A recording divides its ceiling on memory into equal shares, and each part gets a number of them.
 * docs/recorder.md lists the parts.
 */
#ifndef BS_MEMORY_PARTS_H
#define BS_MEMORY_PARTS_H

enum {
    BS_ON_CPU_SHARES = 32,
    BS_TABLE_SHARES = 8,
    BS_SEGMENTS_SHARES = 4,
    BS_PROCESSES_SHARES = 4,
    BS_BACKLOG_SHARES = 8 /* off-CPU, samples and waits each have half */
};

/* An off-CPU recording has these parts too, so its shares are smaller. */
enum {
    BS_OFF_CPU_SHARES = 48,
    BS_SAVED_SHARES = 8,
    BS_WAITS_SHARES = 2,
    BS_WEIGHTS_SHARES = 2,
    BS_RING_SHARES = 2,
    BS_SPANS_SHARES = 1, /* a span takes several times as much in a result */
    BS_TIMELINE_SHARES = 4,
    BS_TIMELINE_RINGS_SHARES = 2
};

enum {
    BS_COMMON_SHARES = BS_TABLE_SHARES + BS_SEGMENTS_SHARES + BS_PROCESSES_SHARES + BS_BACKLOG_SHARES,
    BS_FURTHER_SHARES = BS_SAVED_SHARES + BS_WAITS_SHARES + BS_WEIGHTS_SHARES + BS_RING_SHARES +
                        BS_SPANS_SHARES + BS_TIMELINE_SHARES + BS_TIMELINE_RINGS_SHARES
};

_Static_assert(BS_ON_CPU_SHARES - BS_COMMON_SHARES >= 0, "the on-CPU parts exceed the ceiling");
_Static_assert(BS_OFF_CPU_SHARES - BS_COMMON_SHARES >= BS_FURTHER_SHARES,
               "the off-CPU parts exceed the ceiling");

#endif
