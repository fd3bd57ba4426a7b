/* Builds the records that hold the stacks of waits, and sends them to the host through the ring. */
#ifndef BS_BPF_OFFCPU_RECORDS_H
#define BS_BPF_OFFCPU_RECORDS_H

#include "offcpu_blocked.h"
#include "sample_pages.h"

enum {
    SCRATCH_SWITCH = 0,
    SCRATCH_WAKE,
    SCRATCH_EXEC,
    SCRATCH_EXIT,
    SCRATCH_RENAME,
    SCRATCH_RELABEL,
    SCRATCH_SLOTS
};

#define RECORD_UP_TO(field) __builtin_offsetof(struct offcpu_record, field)

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} offcpu_ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_SLOTS);
    __type(key, __u32);
    __type(value, struct offcpu_record);
} offcpu_scratch SEC(".maps");

static __always_inline void start_record(struct offcpu_record *record, __u32 kind,
                                         struct offcpu_totals *totals, struct task_struct *task, __u64 now)
{
    record->size = RECORD_UP_TO(registers);
    record->kind = kind;
    record->time = now;
    record->wait = totals->sequence & ~1ULL;
    record->thread = totals->thread;
    record->bucket = totals->bucket;
    record->sample_weight = totals->sample_weight;
    record->in_user_space = has_user_side(task);
    record->is_unreadable = false;
    record->kernel_depth = 0;
    record->blocked.kind = record->runnable.kind = CAUSE_NONE;
}

static __always_inline void set_kernel_depth(struct offcpu_record *record, long bytes)
{
    record->kernel_depth = bytes > 0 ? bytes / sizeof(__u64) : 0;
}

/* The task must be off the CPU, or the current one. The kernel leaves out the scheduler's own functions. */
static __always_inline void add_kernel_stack(struct offcpu_record *record, struct task_struct *task)
{
    set_kernel_depth(record, bpf_get_task_stack(task, record->kernel, sizeof(record->kernel), 0));
}

/*
 * A read beyond the top of the stack fails entirely, so this reads a page at a time. `remote` is for a task
 * other than the current one.
 */
static __always_inline void add_user_stack(struct offcpu_record *record, struct task_struct *task,
                                           bool remote)
{
    if (!has_user_side(task))
        return;
    __u64 bottom = copy_user_registers(record->registers, OFFCPU_REGISTER_WORDS, task);
    record->size = RECORD_UP_TO(stack);
    record->runs = keeps_queue_times(task) ? task->sched_info.pcount : 0;

    __u64 first_frame = task->mm->start_stack;
    for (int page = 0; page < OFFCPU_STACK_BYTES / PAGE_BYTES; page++) {
        __u64 done = at_most(record->size - RECORD_UP_TO(stack), OFFCPU_STACK_BYTES - PAGE_BYTES);
        __u64 address = bottom + done, size = at_most(PAGE_BYTES - address % PAGE_BYTES, PAGE_BYTES);
        if ((bottom <= first_frame && address > first_frame) || done >= stack_copying.limit)
            return;
        if (remote ? bpf_copy_from_user_task(record->stack + done, size, (void *)address, task, 0)
                   : bpf_probe_read_user(record->stack + done, size, (void *)address))
            return;
        record->size += size;
    }
}

static __always_inline __u64 size_of_record(const struct offcpu_record *record)
{
    return at_most((record->size + 7) & ~7ULL, sizeof(*record));
}

/* Stacks leave the last quarter of the ring, and half of the backlog, to the small records that end waits. */
static __always_inline bool has_room_for_stack(void)
{
    return !controls.is_behind &&
           bpf_ringbuf_query(&offcpu_ring, BPF_RB_AVAIL_DATA) < settings.ring_bytes / 4 * 3;
}

/* Parts leave half of the ring to records. */
static __always_inline bool has_room_for_part(void)
{
    return bpf_ringbuf_query(&offcpu_ring, BPF_RB_AVAIL_DATA) < settings.ring_bytes / 2;
}

/* The host reads on a timer, and is woken early only when another eighth of the ring has filled. */
static __always_inline __u64 wakeup_flags(__u64 size)
{
    __u64 mark = settings.ring_bytes / 8, used = bpf_ringbuf_query(&offcpu_ring, BPF_RB_AVAIL_DATA);
    return used % mark + size >= mark ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static long send_wait_page(__u32 index, struct page_sending *sending)
{
    __u64 address = page_to_send(&sending->plan, index);
    if (address && !has_room_for_part())
        return 1;
    if (address)
        send_page_to_ring(&offcpu_ring, sending, address, wakeup_flags(sizeof(struct stack_page)));
    return 0;
}

/* Global, so that it is verified once. */
__noinline int send_wait_pages(__u32 owner, __u64 stamp, __u64 copied)
{
    __u64 bottom = ((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()))->sp;
    struct page_sending sending = {.stamp = stamp, .owner = owner};
    if (plan_pages(&sending.plan, bottom, bottom + copied, chosen_copying()))
        bpf_loop(sending.plan.count, send_wait_page, &sending, 0);
    return 0;
}

static __always_inline void send_python_part(void *context, struct stack_part *part, __u64 size)
{
    if (has_room_for_part())
        bpf_ringbuf_output(&offcpu_ring, part, sizeof(*part) + size, wakeup_flags(sizeof(*part) + size));
}

#define PYTHON_IS_WANTED true
#define PYTHON_SLOTS 1
#include "python_stacks.h"

__noinline int send_wait_python(__u32 owner, __u64 stamp)
{
    send_python_stack(NULL, owner, stamp);
    return 0;
}

/* Copies the current thread's stack into the record, and sends its parts ahead. */
static __always_inline void add_current_stack(struct offcpu_record *record, struct task_struct *task)
{
    add_user_stack(record, task, false);
    if (!has_user_side(task))
        return;
    send_wait_pages(record->thread.tid, record->time, record->size - RECORD_UP_TO(stack));
    send_wait_python(record->thread.tid, record->time);
}

static __always_inline bool send_record(struct offcpu_record *record)
{
    __u64 size = size_of_record(record);
    if (bpf_ringbuf_output(&offcpu_ring, record, size, wakeup_flags(size)) == 0)
        return true;
    __sync_fetch_and_add(&report.lost_records, 1);
    return false;
}

static __always_inline struct offcpu_record *scratch(__u32 slot)
{
    return bpf_map_lookup_elem(&offcpu_scratch, &slot);
}

static __always_inline bool wants_stack(__u32 bucket)
{
    if (bucket < BUCKET_PREEMPTED || bucket >= OFFCPU_BUCKETS)
        return false;
    __u32 queued = bucket >= BUCKET_UNINTERRUPTIBLE ? 1 << OFFCPU_QUEUED : 0;
    return settings.states & (1 << offcpu_state_of(bucket) | queued);
}

#endif
