/* Sends parts to the perf ring of an on-CPU sample, from a perf_event program that runs before it is written.
 */
#ifndef BS_BPF_SAMPLE_PARTS_H
#define BS_BPF_SAMPLE_PARTS_H

#include "kernel.h"
#include "stack_parts.h"

/* For each CPU, an event that writes into its ring of samples. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} sample_outlets SEC(".maps");

/* Parts leave half of the ring to samples, which have the totals. */
static __always_inline bool has_room_for_sample_part(void *context)
{
    struct bpf_perf_event_data_kern *kernel = context;
    struct perf_event *event = pointer_at(MEMBER(kernel, event));
    struct perf_event_mmap_page *ring = BPF_CORE_READ(event, rb, user_page);
    return BPF_CORE_READ(ring, data_head) - BPF_CORE_READ(ring, data_tail) <
           BPF_CORE_READ(ring, data_size) / 2;
}

/* `size` is that of the bytes after the part. */
static __always_inline void send_sample_part(void *context, struct stack_part *part, __u64 size)
{
    bpf_perf_event_output(context, &sample_outlets, BPF_F_CURRENT_CPU, &part->mark,
                          sizeof(*part) - sizeof(part->unused) + size);
}

#endif
