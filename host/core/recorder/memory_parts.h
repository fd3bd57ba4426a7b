/* How a recording divides its ceiling on memory. Each is a divisor; docs/recorder.md lists them. */
#ifndef BS_MEMORY_PARTS_H
#define BS_MEMORY_PARTS_H

enum {
    BS_TABLE_PART = 4,
    BS_SEGMENTS_PART = 8,
    BS_BACKLOG_PART = 8, /* for samples and for waits, each */
    BS_SAVED_PART = 4,
    BS_PROCESSES_PART = 8,
    BS_WAITS_PART = 16,
    BS_SPANS_PART = 32, /* a span takes several times as much in a result */
    BS_WEIGHTS_PART = 16,
    BS_TIMELINE_PART = 8,
    BS_TIMELINE_RINGS_PART = 16,
    BS_RING_PART = 16
};

#endif
