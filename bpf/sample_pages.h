/* Adds the rest of a deep stack to an on-CPU sample, and then lets a runtime's program add its frames. */
#ifndef BS_BPF_SAMPLE_PAGES_H
#define BS_BPF_SAMPLE_PAGES_H

#include "sample_parts.h"
#include "stack_pages.h"

const volatile struct stack_copying stack_copying;
const volatile __u32 sample_copy_bytes; /* that the kernel copies itself */

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct stack_page);
} sample_page SEC(".maps");

/* A perf_event program that the host loads when a runtime first needs it. It must return 1. */
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} sample_runtime SEC(".maps");

/* Field by field, since clang takes a copy of the whole for the zeros that it is declared with. */
static __always_inline struct stack_copying chosen_copying(void)
{
    return (struct stack_copying){stack_copying.limit, stack_copying.is_chosen};
}

struct sample_sending {
    struct page_plan plan;
    __u64 bottom;
    void *context;
};

static long send_sample_page(__u32 index, struct sample_sending *sending)
{
    __u32 only = 0;
    __u64 address = page_to_send(&sending->plan, index);
    if (!address)
        return 0;
    struct stack_page *page = bpf_map_lookup_elem(&sample_page, &only);
    if (!page || !has_room_for_sample_part(sending->context))
        return 1;
    if (fill_page(page, address, 0, sending->bottom))
        send_sample_part(sending->context, &page->part, STACK_PAGE_BYTES);
    return 0;
}

/* Returns what a filter does for a sample that it keeps. */
static __always_inline int extend_sample(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!has_user_side(task))
        return 1;
    struct sample_sending sending = {.bottom = ((struct pt_regs *)bpf_task_pt_regs(task))->sp,
                                     .context = context};
    if (plan_pages(&sending.plan, sending.bottom, sending.bottom + sample_copy_bytes, chosen_copying()))
        bpf_loop(sending.plan.count, send_sample_page, &sending, 0);
    bpf_tail_call(context, &sample_runtime, 0);
    return 1;
}

#endif
