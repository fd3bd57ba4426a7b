/*
 * What is kept for a thread's spans, which the off-CPU programs and those on probe points share. Times are in
 * nanoseconds. A span is known by the time at which it began, which is called its tag.
 */
#ifndef BS_BPF_SPAN_STATE_H
#define BS_BPF_SPAN_STATE_H

#include <linux/types.h>
#include <stdbool.h>

enum {
    SPAN_PARTS = 5, /* one for each enum offcpu_state */
    SPAN_MAX_DEPTH = 64,
};

enum span_class {
    SPAN_TYPICAL,
    SPAN_SLOW,
    SPAN_CLASSES
};

/* These only grow. What a span has is the difference between a copy at its end and one at its beginning. */
struct span_totals {
    __u64 waited[SPAN_PARTS];
    __u64 claimed[SPAN_CLASSES][SPAN_PARTS]; /* by the spans that have ended */
    __u64 outermost;                         /* those of them that are not yet known to be nested */
};

struct span_thread {
    struct span_totals totals;
    __u64 innermost;  /* the tag of that open span, or 0 */
    __u64 changed_at; /* when that last changed */
    __u64 of_wait;    /* the same tag, when the open wait began */
    __u64 of_sample;  /* the same, at the last on-CPU sample */
    __u64 last_stack; /* the latest tag under which the host has got a stack */
    __u64 depth;
    bool holds_call; /* see point_held_calls.h */
};

struct span_start {
    struct span_totals totals;
    __u64 tag; /* 0 if the thread is not recorded */
    __u64 outer, depth;
};

#endif
