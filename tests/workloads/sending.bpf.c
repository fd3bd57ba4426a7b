/* Sends numbered events through a ring buffer and a perf buffer, and counts those that did not fit. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define BURST 100

struct event {
    __u64 serial;
    __u64 wide;
    __u32 pid;
    __s32 negative;
    char text[16];
};

/* The compiler describes only the types that something global has. */
const struct event *described_event;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 << 10);
} ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} perf SEC(".maps");

__u64 sent, dropped, ring_flags;
__u64 first_wide = 0xffff800000000001;
__u32 length = sizeof(struct event);

static __always_inline __u32 fill(struct event *event)
{
    *event = (struct event){.serial = ++sent, .negative = -7, .text = "hello"};
    event->wide = first_wide + event->serial;
    event->pid = bpf_get_current_pid_tgid() >> 32;
    __u32 size = length;
    return size < sizeof(*event) ? size : sizeof(*event);
}

static __always_inline void send_to_ring(void)
{
    struct event event;
    __u32 size = fill(&event);
    if (bpf_ringbuf_output(&ring, &event, size, ring_flags) < 0)
        dropped++;
}

SEC("raw_tp")
int to_ring(void *context)
{
    send_to_ring();
    return 0;
}

SEC("raw_tp")
int to_perf(void *context)
{
    struct event event;
    __u32 size = fill(&event);
    if (bpf_perf_event_output(context, &perf, BPF_F_CURRENT_CPU, &event, size) < 0)
        dropped++;
    return 0;
}

/* Only the benchmark loads it. */
SEC("?raw_tp")
int burst(void *context)
{
    for (int i = 0; i < BURST; i++)
        send_to_ring();
    return 0;
}

char LICENSE[] SEC("license") = "GPL";
