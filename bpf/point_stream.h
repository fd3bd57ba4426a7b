/* Sends calls to the host one by one, for a trace. Each is either in the ring or counted as lost. */
#ifndef BS_BPF_POINT_STREAM_H
#define BS_BPF_POINT_STREAM_H

#include "point_stacks.h"
#include "point_steps.h"

enum {
    EVENT_BYTES = sizeof(struct point_event) + POINT_MAX_TEXTS * POINT_TEXT_BYTES
};

/* The scratch space of a thread, which `claim_thread` guards. Counters need none. */
struct point_sender {
    int kernel_tid; /* for which `pid` and `tid` were looked up */
    __u32 pid, tid;
    __u32 copy_bytes; /* it lies here so that the verifier does not follow each size */
    union {
        struct point_event event;
        char bytes[EVENT_BYTES];
    };
    struct point_stack stack;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct point_sender);
} point_senders SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} point_ring SEC(".maps");

/* Of the calls that wait for their end, by point_origin.stack. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct point_stack));
} point_stacks SEC(".maps");

/* Apart from `state`, which every hit reads. */
struct point_sending sending __attribute__((aligned(64)));

static __always_inline struct point_sender *current_sender(void)
{
    return bpf_task_storage_get(&point_senders, bpf_get_current_task_btf(), NULL,
                                BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* Another thread may be the one to send the call, so the call keeps who made it. False without memory. */
static __noinline bool note_origin(struct point_call *call, const struct hit *hit,
                                   const struct point_site *site)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct point_sender *sender = current_sender();
    if (!sender) {
        atomic_add(&sending.lost, 1);
        return false;
    }
    if (sender->kernel_tid != task->pid) {
        sender->kernel_tid = task->pid;
        sender->pid = process_id(task);
        sender->tid = thread_id_in(task, view);
    }
    call->origin.pid = sender->pid;
    call->origin.tid = sender->tid;
    call->origin.stack = 0;
    bpf_get_current_comm(call->origin.comm, sizeof(call->origin.comm));
    if (settings.stream.has_stacks)
        take_stack(&sender->stack, hit, site);
    return true;
}

static __always_inline void keep_stack(struct point_call *call)
{
    struct point_sender *sender = settings.stream.has_stacks ? current_sender() : NULL;
    if (!sender)
        return;
    call->origin.stack = __sync_fetch_and_add(&sending.stacks, 1) + 1;
    bpf_map_update_elem(&point_stacks, &call->origin.stack, &sender->stack, BPF_ANY);
}

static __always_inline void drop_stack(const struct point_call *call)
{
    if (settings.stream.has_stacks)
        bpf_map_delete_elem(&point_stacks, &call->origin.stack);
}

/* Where the frames of the beginning may be gone by the end: in a span, and in Go, which moves stacks. */
static __always_inline void renew_stack(struct point_call *call, const struct hit *hit,
                                        const struct point_site *site)
{
    struct point_sender *sender = site->renews_stack ? current_sender() : NULL;
    if (!sender)
        return;
    drop_stack(call);
    call->origin.stack = 0;
    take_stack(&sender->stack, hit, site);
}

/* Whether the end of the call could read memory that its beginning could not. */
static __always_inline bool has_unread_memory(const struct point_call *call)
{
    __u64 unread = 0;
    for (__u32 index = 0; index < POINT_MAX_STEPS && index < settings.step_count; index++) {
        const volatile struct point_step *step = &settings.steps[index];
        if (step->op == OP_STR || step->op == OP_LOAD)
            unread |= call->unknown >> index & ~(call->unknown >> step->a % POINT_MAX_STEPS);
    }
    return unread & 1;
}

/* A wake-up for each record would cost an interrupt. The host looks on a timer, and as the ring fills. */
static __always_inline __u64 wakeup_for(__u64 size)
{
    __u64 mark = settings.stream.wakeup_bytes;
    __u64 used = bpf_ringbuf_query(&point_ring, BPF_RB_AVAIL_DATA) & (mark - 1);
    return used + size + BPF_RINGBUF_HDR_SZ >= mark ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline void add_field(struct point_sender *sender, const struct point_call *call, __u64 field)
{
    struct point_event *event = &sender->event;
    __u64 step = at_most(settings.stream.fields[field], POINT_MAX_STEPS - 1), value = call->values[step];
    __u64 slot = settings.steps[step].text, unknown = call->unknown >> step & 1;
    if (slot < POINT_MAX_TEXTS) {
        /* No branch on `unknown`, which would double the verifier's paths. */
        __u64 offset = at_most(event->size, EVENT_BYTES - POINT_TEXT_BYTES);
        long copied = bpf_probe_read_kernel_str(sender->bytes + offset, POINT_TEXT_BYTES, &call->texts[slot]);
        __u64 length = (copied - 1) & LONGEST_TEXT & (unknown - 1);
        event->size = offset + length;
        value = offset | length << 32;
    }
    event->values[field] = value;
    event->unknown |= unknown << field;
}

/* Parts leave most of the ring to calls. */
static __always_inline bool has_room_for_part(void)
{
    return bpf_ringbuf_query(&point_ring, BPF_RB_AVAIL_DATA) < settings.stream.ring_bytes / 4;
}

static long send_call_page(__u32 index, struct page_sending *pages)
{
    __u64 address = page_to_send(&pages->plan, index);
    if (address && !has_room_for_part())
        return 1;
    if (address)
        send_page_to_ring(&point_ring, pages, address, wakeup_for(sizeof(struct stack_page)));
    return 0;
}

/* Global, so that it is verified once. */
__noinline int send_call_pages(__u32 owner, __u64 stamp, __u64 bottom, __u64 covered)
{
    struct page_sending pages = {.stamp = stamp, .owner = owner};
    if (settings.stream.has_stacks &&
        plan_pages(&pages.plan, bottom, covered, (struct stack_copying){USUAL_STACK_LIMIT}))
        bpf_loop(pages.plan.count, send_call_page, &pages, 0);
    return 0;
}

static __always_inline void send_python_part(void *context, struct stack_part *part, __u64 size)
{
    if (has_room_for_part())
        bpf_ringbuf_output(&point_ring, part, sizeof(*part) + size, wakeup_for(sizeof(*part) + size));
}

#define PYTHON_IS_WANTED settings.stream.has_stacks
#define PYTHON_SLOTS 4 /* these programs can be preempted */
#include "python_stacks.h"

__noinline int send_call_python(__u32 owner, __u64 stamp)
{
    send_python_stack(NULL, owner, stamp);
    return 0;
}

static __noinline bool send_with_stack(struct point_sender *sender, const struct point_call *call,
                                       bool has_callers)
{
    struct point_stack *stack = &sender->stack;
    if (call->origin.stack &&
        bpf_probe_read_kernel(stack, sizeof(*stack), bpf_map_lookup_elem(&point_stacks, &call->origin.stack)))
        return false;
    __u64 event_bytes = at_most((sender->event.size + 7) & ~7ULL, EVENT_BYTES);
    __u64 stack_bytes =
        at_most(offsetof(struct point_stack, kernel) + stack->kernel_depth * sizeof(__u64), sizeof(*stack));
    __u64 bottom = bottom_of(stack), start = bottom - bottom % POINT_STACK_CHUNK;
    sender->copy_bytes = has_callers && stack->has_registers ? readable_bytes(start) : 0;
    barrier();
    if (has_callers && stack->has_registers) {
        send_call_pages(sender->event.tid, sender->event.time, bottom, start + sender->copy_bytes);
        send_call_python(sender->event.tid, sender->event.time);
    }
    __u64 size = event_bytes + stack_bytes + sender->copy_bytes, flags = wakeup_for(size);

    struct bpf_dynptr record;
    if (bpf_ringbuf_reserve_dynptr(&point_ring, size, 0, &record)) {
        bpf_ringbuf_discard_dynptr(&record, 0);
        return false;
    }
    bpf_dynptr_write(&record, 0, sender->bytes, event_bytes, 0);
    bpf_dynptr_write(&record, event_bytes, stack, stack_bytes, 0);
    if (has_callers)
        copy_stack(&record, event_bytes + stack_bytes, start);
    bpf_ringbuf_submit_dynptr(&record, flags);
    return true;
}

static __noinline void send_call(const struct point_call *call, enum point_outcome outcome)
{
    struct point_sender *sender = current_sender();
    if (!sender) {
        atomic_add(&sending.lost, 1);
        return;
    }
    struct point_event *event = &sender->event;
    event->time = bpf_ktime_get_ns();
    event->pid = call->origin.pid;
    event->tid = call->origin.tid;
    __builtin_memcpy(event->comm, call->origin.comm, sizeof(event->comm));
    event->point = call->point;
    event->cpu = call->cpu;
    event->unknown = 0;
    event->size = offsetof(struct point_event, values) + settings.stream.field_count * sizeof(__u64);
    bool is_unfinished = outcome == UNFINISHED || outcome == UNDER_WAY;
    event->is_unfinished = is_unfinished;
    event->is_under_way = outcome == UNDER_WAY;
    for (__u64 field = 0; field < POINT_MAX_FIELDS && field < settings.stream.field_count; field++)
        add_field(sender, call, field);

    bool is_sent;
    if (settings.stream.has_stacks) {
        is_sent = send_with_stack(sender, call, !is_unfinished && call->memory == current_memory());
    } else {
        __u64 size = at_most(event->size, EVENT_BYTES);
        is_sent = bpf_ringbuf_output(&point_ring, sender->bytes, size, wakeup_for(size)) == 0;
    }
    atomic_add(is_sent ? &sending.sent : &sending.lost, 1);
}

#endif
