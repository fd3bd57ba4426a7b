/* The off-CPU programs' part in spans: they add up a thread's waits, and tag its stacks with its open span.
 */
#ifndef BS_BPF_OFFCPU_SPANS_H
#define BS_BPF_OFFCPU_SPANS_H

#include "offcpu_records.h"
#include "span_records.h"

static __always_inline void begin_wait_in_span(struct offcpu_totals *totals)
{
    if (settings.spans)
        totals->span.of_wait = totals->span.innermost;
}

static __always_inline void end_wait_in_span(struct offcpu_totals *totals, const struct offcpu_sums *stretch)
{
    if (!settings.spans)
        return;
    __u64 *waited = totals->span.totals.waited;
    waited[at_most(offcpu_state_of(totals->bucket), SPAN_PARTS - 1)] += stretch->time;
    waited[OFFCPU_QUEUED] += stretch->queued;
}

/* The tag for the record that ends the open wait. */
static __always_inline __u64 tag_wait(struct offcpu_totals *totals)
{
    if (!settings.spans)
        return 0;
    if (totals->span.last_stack < totals->span.of_wait)
        totals->span.last_stack = totals->span.of_wait;
    return totals->span.of_wait;
}

/* Returns whether to keep an on-CPU sample. A sample has no room for a tag, so that goes through the ring. */
static __always_inline bool tag_sample(struct offcpu_totals *totals)
{
    __u64 tag = totals->span.innermost;
    if (!tag || tag == totals->span.of_sample)
        return tag;
    struct span_record *record = bpf_ringbuf_reserve(&offcpu_ring, SPAN_RECORD_UP_TO(length), 0);
    if (!record)
        return false;
    record->size = SPAN_RECORD_UP_TO(length);
    record->kind = RECORD_SPAN;
    /* Not the present, since the sample may have got its time already. */
    record->time = totals->span.changed_at;
    record->thread = totals->thread;
    record->event = SPAN_SAMPLED;
    record->tag = totals->span.of_sample = tag;
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    if (totals->span.last_stack < tag)
        totals->span.last_stack = tag;
    return true;
}

#endif
