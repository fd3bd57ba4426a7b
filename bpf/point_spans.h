/*
 * Makes calls the spans of an off-CPU recording. A span's parts are the difference between two copies of its
 * thread's totals, which the off-CPU programs keep. docs/spans.md explains the method.
 */
#ifndef BS_BPF_POINT_SPANS_H
#define BS_BPF_POINT_SPANS_H

#include "histogram.h"
#include "offcpu_unseen.h"
#include "point_steps.h"
#include "span_records.h"

_Static_assert((int)SPAN_LABEL_BYTES == (int)POINT_TEXT_BYTES, "a label can be any text");

enum {
    SPAN_THREAD_EXITS = 0x4, /* PF_EXITING */
    SPAN_COPY_ATTEMPTS = 3,
};

/* These three are the recorder's maps. Other sessions do not have them. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct offcpu_totals);
} span_threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} span_ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct span_sums);
} span_sums SEC(".maps");

static __always_inline struct offcpu_totals *recorded_thread(void)
{
    struct offcpu_totals *totals = bpf_task_storage_get(&span_threads, bpf_get_current_task_btf(), NULL, 0);
    return totals && totals->status != TOTALS_CLOSED ? totals : NULL;
}

/*
 * Tells apart the open spans of one thread that have no stack pointer to go by. Those that never end pile up,
 * until their positions come round again.
 */
static __always_inline __u64 position_of_span(const struct point_site *site)
{
    struct offcpu_totals *totals = settings.spans.nest ? recorded_thread() : NULL;
    return totals ? (totals->span.depth - site->is_end) % SPAN_MAX_DEPTH : 0;
}

static __always_inline struct span_record *reserve_span_record(const struct offcpu_totals *totals, __u64 size,
                                                               enum span_event event, __u64 tag, __u64 now)
{
    struct span_record *record = bpf_ringbuf_reserve(&span_ring, size, 0);
    if (!record)
        return NULL;
    record->size = size;
    record->kind = RECORD_SPAN;
    record->time = now;
    record->thread = totals->thread;
    record->event = event;
    record->tag = tag;
    record->outer = totals->span.innermost;
    return record;
}

/* The host reads on a timer, and is woken early only when another eighth of the ring has filled. */
static __always_inline void submit_span_record(struct span_record *record)
{
    __u64 mark = bpf_ringbuf_query(&span_ring, BPF_RB_RING_SIZE) / 8;
    __u64 used = bpf_ringbuf_query(&span_ring, BPF_RB_AVAIL_DATA) & (mark - 1);
    bool has_passed_mark = used < record->size + BPF_RINGBUF_HDR_SZ;
    bpf_ringbuf_submit(record, has_passed_mark ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/*
 * If the kernel hid the switch to this thread, its totals are still in the wait before that. The scheduler
 * knows how long the wait was.
 */
static __noinline void add_hidden_wait(struct offcpu_totals *totals, __u64 *waited, __u64 now)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!keeps_queue_times(task))
        return;
    __u64 length = unseen_arrival(totals, task, now) - totals->since;
    __u64 queued = task->sched_info.run_delay - totals->run_delay;
    if (totals->times_wakeup)
        queued = totals->woken_at ? totals->since + length - totals->woken_at : 0;
    if (totals->bucket < BUCKET_UNINTERRUPTIBLE || (__s64)queued < 0)
        queued = 0;
    if (queued > length)
        queued = length;
    waited[at_most(offcpu_state_of(totals->bucket), SPAN_PARTS - 1)] += length - queued;
    waited[OFFCPU_QUEUED] += queued;

    __u64 tag = totals->span.of_wait;
    if (!tag || !(totals->sample_weight || totals->scanned == totals->sequence))
        return;
    struct span_record *record =
        reserve_span_record(totals, SPAN_RECORD_UP_TO(parts), SPAN_WAIT_ENDED, tag, totals->since + length);
    if (!record)
        return;
    record->wait = totals->sequence;
    record->length = (struct offcpu_sums){length - queued, queued, 1};
    record->bucket = totals->bucket;
    record->sample_weight = totals->sample_weight;
    submit_span_record(record);
    totals->span.of_wait = 0;
    if (totals->span.last_stack < tag)
        totals->span.last_stack = tag;
}

/*
 * Returns the time of the copy. A program on a uprobe can be preempted, and then it copies again. It is a
 * global function so that it is verified once.
 */
__noinline __u64 copy_span_totals(struct span_totals *copy)
{
    /* Older kernels verify a global function even in sessions that never call it, and lack its maps. */
    struct offcpu_totals *totals = settings.spans.are_recorded ? recorded_thread() : NULL;
    if (!totals || !copy || totals->bucket == BUCKET_NONE)
        return 0;
    __u64 now = 0;
#pragma unroll
    for (int attempt = 0; attempt < SPAN_COPY_ATTEMPTS; attempt++) {
        __u64 sequence = totals->sequence;
        barrier();
        now = bpf_ktime_get_ns();
        *copy = totals->span.totals;
        if (totals->bucket != BUCKET_RUNNING)
            add_hidden_wait(totals, copy->waited, now);
        barrier();
        if (sequence == totals->sequence)
            break;
    }
    return now;
}

static __always_inline void set_innermost(struct span_thread *thread, __u64 tag, __u64 now)
{
    thread->changed_at = now;
    barrier();
    thread->innermost = tag;
}

static __always_inline void begin_span(struct point_call *call)
{
    struct span_start *start = &call->span;
    struct offcpu_totals *totals = recorded_thread();
    call->started[0] = start->tag = copy_span_totals(&start->totals);
    if (!totals || !start->tag)
        return;
    start->outer = totals->span.innermost;
    start->depth = totals->span.depth++;
    set_innermost(&totals->span, start->tag, start->tag);
}

static __always_inline struct span_sums *sums_of_spans(void)
{
    return bpf_map_lookup_elem(&span_sums, &(__u32){0});
}

/* The host takes those that neither end nor are abandoned to be unfinished. */
static __always_inline void count_begun_span(void)
{
    struct span_sums *sums = sums_of_spans();
    if (sums)
        atomic_add(&sums->begun, 1);
}

/* Without a branch, which would double the verifier's paths for each part. */
static __always_inline __u64 excess(__u64 amount, __u64 taken)
{
    __u64 difference = amount - taken, is_negative = (__s64)difference >> 63;
    barrier_var(is_negative);
    return difference & ~is_negative;
}

/* Turns the copy at a span's end into its parts, in `waited`, and its own parts, in `claimed[class]`. */
static __always_inline void find_parts(struct span_totals *end, const struct span_totals *start, __u64 length,
                                       __u64 class)
{
#pragma unroll
    for (int part = SPAN_PARTS - 1; part >= 0; part--) {
        __u64 waited = part == OFFCPU_RUNNING ? length : excess(end->waited[part], start->waited[part]);
        end->waited[part] = waited - excess(waited, length);
        length -= end->waited[part];
        __u64 nested = excess(end->claimed[class][part], start->claimed[class][part]);
        end->claimed[class][part] = excess(end->waited[part], nested);
    }
}

static __always_inline void copy_label(struct span_record *record, const struct point_call *call)
{
    __u64 step = settings.value;
    record->has_label = step < POINT_MAX_STEPS && is_known(call, step);
    if (step >= POINT_MAX_STEPS)
        return;
    __u64 slot = settings.steps[step].text;
    if (slot < POINT_MAX_TEXTS)
        bpf_probe_read_kernel(record->label, sizeof(record->label), &call->texts[slot]);
    else
        *(__u64 *)record->label = call->values[step];
}

static __always_inline void send_slow_span(const struct offcpu_totals *totals, const struct point_call *call,
                                           const struct span_totals *end, __u64 now, struct span_sums *sums)
{
    atomic_add(&sums->slow, 1);
    struct span_record *record =
        reserve_span_record(totals, sizeof(*record), SPAN_WAS_SLOW, call->span.tag, now);
    if (!record) {
        atomic_add(&sums->unsent, 1);
        for (int part = 0; part < SPAN_PARTS; part++)
            atomic_add(&sums->unsent_parts[part], end->claimed[SPAN_SLOW][part]);
        return;
    }
    __builtin_memcpy(record->parts, end->waited, sizeof(record->parts));
    __builtin_memcpy(record->own, end->claimed[SPAN_SLOW], sizeof(record->own));
    copy_label(record, call);
    submit_span_record(record);
}

/* The host holds a span's stacks until it hears what has become of the span. */
static __noinline void release_stacks(const struct offcpu_totals *totals, __u64 tag, enum span_event event,
                                      __u64 outer, __u64 now)
{
    if (totals->span.last_stack < tag)
        return;
    struct span_record *record = reserve_span_record(totals, SPAN_RECORD_UP_TO(length), event, tag, now);
    if (!record)
        return;
    record->outer = outer;
    submit_span_record(record);
}

/* `end` is scratch space. The sums are atomic, since another thread can preempt this one. */
static __noinline void end_span(const struct point_call *call, struct span_totals *end)
{
    const struct span_start *start = &call->span;
    struct offcpu_totals *totals = recorded_thread();
    struct span_sums *sums = sums_of_spans();
    __u64 now = copy_span_totals(end), length = now - start->tag;
    if (!totals || !sums || !start->tag) {
        atomic_add(&state.losses.skipped, 1);
        return;
    }
    struct span_thread *thread = &totals->span;
    thread->depth = start->depth;
    /* With coroutines, a span that began earlier may have ended already. */
    if (thread->innermost >= start->tag)
        set_innermost(thread, start->outer, now);
    if (!now) {
        atomic_add(&sums->unfinished, 1);
        return;
    }
    atomic_add(&sums->buckets[at_most(bucket_of(length), PROBE_BUCKETS - 1)], 1);
    __u64 nested = excess(end->outermost, start->totals.outermost);
    thread->totals.outermost = end->outermost - nested + 1;
    if (nested)
        atomic_add(&sums->nested, nested);

    __u64 class = at_most(length >= settings.spans.slower ? SPAN_SLOW : SPAN_TYPICAL, SPAN_SLOW);
    find_parts(end, &start->totals, length, class);
    for (int part = 0; part < SPAN_PARTS; part++)
        thread->totals.claimed[class][part] += end->claimed[class][part];
    if (class == SPAN_SLOW) {
        send_slow_span(totals, call, end, now, sums);
        return;
    }
    for (int part = 0; part < SPAN_PARTS; part++) {
        if (end->claimed[SPAN_TYPICAL][part])
            atomic_add(&sums->typical_parts[part], end->claimed[SPAN_TYPICAL][part]);
    }
    release_stacks(totals, start->tag, SPAN_WAS_TYPICAL, thread->innermost, now);
}

static __noinline void abandon_span(const struct point_call *call, bool has_moved)
{
    struct span_sums *sums = sums_of_spans();
    if (sums)
        atomic_add(has_moved ? &sums->moved : &sums->unfinished, 1);
    struct offcpu_totals *totals = call->task == bpf_get_current_task() ? recorded_thread() : NULL;
    __u64 tag = call->span.tag, outer = 0, now = bpf_ktime_get_ns();
    if (!totals || !tag)
        return;
    if (totals->span.innermost == tag && !(bpf_get_current_task_btf()->flags & SPAN_THREAD_EXITS)) {
        outer = call->span.outer;
        set_innermost(&totals->span, outer, now);
    }
    release_stacks(totals, tag, SPAN_ABANDONED, outer, now);
}

#endif
