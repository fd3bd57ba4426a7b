/* What the host learns about spans: records in the off-CPU ring, and sums for each CPU. */
#ifndef BS_BPF_SPAN_RECORDS_H
#define BS_BPF_SPAN_RECORDS_H

#include "offcpu.h"
#include "probe.h"

_Static_assert((int)SPAN_PARTS == (int)OFFCPU_STATES, "a span has a part for each state");

enum {
    SPAN_LABEL_BYTES = 256
};

enum span_event {
    SPAN_SAMPLED,     /* the thread's on-CPU samples are in this span from now on */
    SPAN_WAIT_ENDED,  /* in place of a RECORD_END, which would come too late after a hidden switch */
    SPAN_ABANDONED,   /* it will never end */
    SPAN_WAS_TYPICAL, /* sent only if it has stacks */
    SPAN_WAS_SLOW,
};

/* It begins like an offcpu_record, and is sent only up to the last field that its event needs. */
struct span_record {
    __u32 size;
    __u32 kind; /* RECORD_SPAN */
    __u64 time;
    __u64 wait;
    struct offcpu_thread thread;
    __u64 event, tag;
    __u64 outer; /* the open span that its stacks now belong to, or 0 */

    struct offcpu_sums length; /* of the wait */
    __u32 bucket, sample_weight;

    __u64 parts[SPAN_PARTS];
    __u64 own[SPAN_PARTS]; /* without the slow spans inside it */
    __u64 has_label;
    char label[SPAN_LABEL_BYTES]; /* a text, or the eight bytes of a number */
};

struct span_sums {
    __u64 begun, slow, nested, unfinished, moved;
    __u64 unsent;                    /* slow spans that found the ring full */
    __u64 unsent_parts[SPAN_PARTS];  /* their own time */
    __u64 typical_parts[SPAN_PARTS]; /* a nested span's time counts once */
    __u64 buckets[PROBE_BUCKETS];
};

#define SPAN_RECORD_UP_TO(field) __builtin_offsetof(struct span_record, field)

#endif
