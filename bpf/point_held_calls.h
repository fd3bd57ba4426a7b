/*
 * Adding a call to the map and deleting it would be a third of a span's cost. So a thread's latest span stays
 * in the scratch space where it was evaluated, and moves to the map only if another call begins before it
 * ends.
 */
#ifndef BS_BPF_POINT_HELD_CALLS_H
#define BS_BPF_POINT_HELD_CALLS_H

#include "point_spans.h"

/* The flag is in the recorder's totals, which begin anew each time that it starts. */
static __always_inline bool holds_call(void)
{
    struct offcpu_totals *totals = settings.spans.are_recorded ? recorded_thread() : NULL;
    return totals && totals->span.holds_call;
}

/* Returns whether the thread's `call` is now held. A goroutine's may well end in another thread. */
static __always_inline bool hold_call(struct point_thread *thread, const struct point_site *site,
                                      const struct point_call_key *key)
{
    struct offcpu_totals *totals = settings.spans.are_recorded ? recorded_thread() : NULL;
    if (!totals || site->is_trial || site->pairing == BY_GOROUTINE)
        return false;
    thread->held_key = *key;
    totals->span.holds_call = true;
    return true;
}

static __always_inline void let_go_of_call(void)
{
    struct offcpu_totals *totals = recorded_thread();
    if (totals)
        totals->span.holds_call = false;
}

/* NULL unless the current thread holds the call with this key. */
static __always_inline struct point_call *held_call(const struct point_call_key *key)
{
    if (!holds_call())
        return NULL;
    struct point_thread *thread = bpf_task_storage_get(&point_threads, bpf_get_current_task_btf(), NULL, 0);
    if (!thread)
        return NULL;
    const struct point_call_key *held = &thread->held_key;
    __u64 difference =
        (held->owner ^ key->owner) | (held->position ^ key->position) | (held->point ^ key->point);
    return difference ? NULL : &thread->call;
}

#endif
