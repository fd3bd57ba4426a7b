/* Sends an event for each call of kill(2). kills.lua prints them. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct event {
    int sender, target, signal;
    char comm[16];
};
const struct event *unused; /* puts the type into the BTF */

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 << 10);
} kills SEC(".maps");

/* The arguments follow two words that every system call's tracepoint has. */
SEC("tracepoint/syscalls/sys_enter_kill")
int on_kill(long *words)
{
    struct event event = {bpf_get_current_pid_tgid() >> 32, words[2], words[3]};
    bpf_get_current_comm(event.comm, sizeof(event.comm));
    bpf_ringbuf_output(&kills, &event, sizeof(event), 0);
    /* With 0, no perf event on the machine would see this hit. */
    return 1;
}

char LICENSE[] SEC("license") = "GPL";
