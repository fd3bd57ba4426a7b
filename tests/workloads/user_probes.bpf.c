/* Sends the first argument or the return value at each hit of a uprobe or a USDT point. */
#include "usdt_program.h"

struct hit {
    long value;
    __u32 pid;
};
const struct hit *described_hit;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 64 << 10);
} hits SEC(".maps");

static __always_inline int send(long value)
{
    struct hit hit;
    __builtin_memset(&hit, 0, sizeof(hit));
    hit.value = value;
    hit.pid = bpf_get_current_pid_tgid() >> 32;
    bpf_ringbuf_output(&hits, &hit, sizeof(hit), 0);
    return 0;
}

SEC("uprobe")
int on_entry(struct pt_regs *registers)
{
    return send(PT_REGS_PARM1(registers));
}

SEC("uretprobe")
int on_return(struct pt_regs *registers)
{
    return send(PT_REGS_RC(registers));
}

SEC("uprobe/libc.so.6:execve")
int on_execve(struct pt_regs *registers)
{
    return send(0);
}

SEC("usdt")
int BPF_USDT(on_point, long number)
{
    return send(number);
}

char LICENSE[] SEC("license") = "GPL";
