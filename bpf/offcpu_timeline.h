/* Writes each stretch of a thread to its CPU's ring, if the recording has a timeline. */
#ifndef BS_BPF_OFFCPU_TIMELINE_H
#define BS_BPF_OFFCPU_TIMELINE_H

#include "offcpu_totals.h"

enum {
    /* A thread can be woken just before its switch is traced. An earlier wake-up was not for this wait. */
    EARLY_WAKEUP_NANOSECONDS = 100000
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct timeline_cursors);
} timeline_heads SEC(".maps");

/* The rings of all CPUs, one after the other. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct timeline_stretch);
} timeline_slots SEC(".maps");

/* A switch can interrupt another of our programs on this CPU, so the head moves atomically. */
static __always_inline struct timeline_stretch *reserve_stretch(__u32 cpu, __u64 *position)
{
    struct timeline_cursors *cursors = bpf_map_lookup_elem(&timeline_heads, &cpu);
    if (!cursors)
        return NULL;
    __u64 head = READ_ONCE(cursors->head);
    if (head - READ_ONCE(cursors->tail) >= settings.timeline_slots ||
        !__sync_bool_compare_and_swap(&cursors->head, head, head + 1)) {
        __sync_fetch_and_add(&cursors->lost, 1);
        return NULL;
    }
    *position = head;
    __u32 index = cpu * settings.timeline_slots + (head & (settings.timeline_slots - 1));
    return bpf_map_lookup_elem(&timeline_slots, &index);
}

/*
 * `ending` is ENDING_PLAIN unless the caller knows better. This is a global function, so that the verifier
 * checks it once for all its callers.
 */
__noinline int write_stretch(struct offcpu_totals *totals, __u64 end, __u64 length, __u64 queued,
                             __u32 ending)
{
    if (!settings.timeline_slots || !totals || !length)
        return 0;
    __u32 cpu = bpf_get_smp_processor_id();
    __u64 position = 0, woken = totals->wakeup.time;
    struct timeline_stretch *stretch = reserve_stretch(cpu, &position);
    if (!stretch)
        return 0;
    bool runs = totals->bucket == BUCKET_RUNNING;
    stretch->begin = end - length;
    stretch->end = end;
    stretch->woken = end - queued;
    stretch->serial = totals->thread.serial;
    stretch->tid = totals->thread.tid;
    stretch->place = runs ? cpu : totals->call_site;
    stretch->bucket = totals->bucket;
    stretch->ending = ending;
    if (!runs && woken <= end && woken + EARLY_WAKEUP_NANOSECONDS >= totals->since) {
        stretch->woken = woken;
        stretch->waker = totals->wakeup.waker;
        stretch->ending = totals->wakeup.ending;
    }
    fence();
    stretch->stamp = position + 1;
    return 0;
}

/* Call it before add_current_stretch, for a thread that is on its CPU. */
static __always_inline void log_run(struct offcpu_totals *totals, __u64 now, enum timeline_ending ending)
{
    if (!settings.timeline_slots || totals->bucket == BUCKET_NONE)
        return;
    __u64 end = controls.frozen ? controls.snapshot_at : now;
    write_stretch(totals, end, stretch_of(totals, end, 0).time, 0,
                  totals->bucket == BUCKET_RUNNING ? ending : ENDING_UNSEEN);
}

static __always_inline void log_wait(struct offcpu_totals *totals, __u64 end,
                                     const struct offcpu_sums *length, bool goes_on)
{
    if (!settings.timeline_slots)
        return;
    enum timeline_ending ending = totals->bucket == BUCKET_RUNNING ? ENDING_UNSEEN : ENDING_PLAIN;
    write_stretch(totals, end, length->time + length->queued, length->queued, goes_on ? ENDING_OPEN : ending);
    if (!goes_on && totals->wakeup.time <= end)
        totals->wakeup.time = 0;
}

static __always_inline void note_call_site(struct offcpu_totals *totals, struct task_struct *task)
{
    if (settings.timeline_slots)
        totals->call_site = hash_of_call_site(task) >> 45;
}

#endif
