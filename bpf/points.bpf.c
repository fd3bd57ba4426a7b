/*
 * The programs on probe points. There is one for each kind of hook, and all do the same with a hit. A link's
 * cookie, or a system call's number, says which site was hit.
 */
#include "point_calls.h"

char LICENSE[] SEC("license") = "GPL";

/* Words of struct pt_regs, whose layout is part of the kernel's interface. */
#ifdef __TARGET_ARCH_arm64
enum {
    GOROUTINE_WORD = 28,
    STACK_WORD = 31,
};
#else
enum {
    GOROUTINE_WORD = 1,
    STACK_WORD = 19,
};
#endif

/* With any other result, perf events on the same tracepoint would miss the hit. */
enum {
    PASS_ON = 1
};

/* The new processes among the targets, for a host that has to attach to each. */
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 4096);
    __type(value, __u32);
} point_forks SEC(".maps");

/* The host runs it once. */
SEC("raw_tp")
int bpfscript_point_host(void *context)
{
    view = current_pid_view();
    state.host = bpf_get_current_pid_tgid() >> 32;
    state.host_memory = current_memory();
    return 0;
}

static __always_inline void announce_process(struct task_struct *task)
{
    __u32 pid = process_id(task);
    if (mark_of(task))
        bpf_map_push_elem(&point_forks, &pid, BPF_EXIST);
}

/* Unlike sched_process_fork, this is never skipped. It is attached after bpfscript_mark_missed. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(bpfscript_point_fork, struct task_struct *child)
{
    if (child->pid == child->tgid)
        announce_process(child);
    return 0;
}

/* A process's uprobes belong to its first thread, which an exec by another thread replaces. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(bpfscript_point_exec, struct task_struct *task, int old_pid)
{
    if (old_pid != task->pid)
        announce_process(task);
    return 0;
}

/* It stays false, which the verifier knows and the compiler does not. */
const volatile bool makes_tail_call;

/*
 * From Linux 6.13 a program's stack may be one for each CPU, which a thread that preempts another on a uprobe
 * would overwrite. A program with a tail call keeps the thread's stack, even if that call is never reached.
 */
static __always_inline void keep_stack_of_thread(void *context)
{
    if (makes_tail_call)
        bpf_tail_call(context, NULL, 0);
}

static __always_inline int handle_registers(__u64 *registers)
{
    keep_stack_of_thread(registers);
    handle_hit(&(struct hit){.program_context = registers,
                             .context = (__u64)registers,
                             .stack_pointer = registers[STACK_WORD],
                             .goroutine = registers[GOROUTINE_WORD],
                             .site = bpf_get_attach_cookie(registers)});
    return PASS_ON;
}

/* For kprobes, and for uprobes that have a perf event each. */
SEC("kprobe")
int bpfscript_point_probe(__u64 *registers)
{
    return handle_registers(registers);
}

/* For uprobes that share a link, which the kernel wants a program to be loaded for. */
SEC("kprobe")
int bpfscript_point_uprobes(__u64 *registers)
{
    return handle_registers(registers);
}

static __always_inline void handle_record(void *record, __u64 stack_pointer, __u64 function)
{
    handle_hit(&(struct hit){.program_context = record,
                             .context = (__u64)record,
                             .stack_pointer = stack_pointer,
                             .function = function,
                             .site = bpf_get_attach_cookie(record)});
}

SEC("tracepoint")
int bpfscript_point_tracepoint(void *record)
{
    handle_record(record, 0, 0);
    return PASS_ON;
}

/* An fentry and an fexit program get the same address for one call, on that call's stack. */
SEC("fentry")
int bpfscript_point_fentry(void *arguments)
{
    handle_record(arguments, address_of(arguments),
                  settings.stream.has_stacks ? bpf_get_func_ip(arguments) : 0);
    return 0;
}

static __always_inline int handle_syscall(void *context, const __u64 *registers, __u64 number, bool is_exit)
{
    if (number >= POINT_SYSCALLS)
        return 0;
    __u32 site = settings.syscall_sites[is_exit][number];
    if (state.is_calibrating && number == settings.trial_syscall &&
        bpf_get_current_pid_tgid() >> 32 == state.host)
        site = settings.trial_sites[is_exit];
    if (site && !is_in_32_bit_call(bpf_get_current_task_btf(), (void *)registers))
        handle_hit(&(struct hit){.program_context = context, .context = (__u64)registers, .site = site});
    return 0;
}

/* One link serves all system calls. Their own tracepoints would each take a grace period to detach. */
SEC("tp_btf/sys_enter")
int bpfscript_point_sys_enter(__u64 *arguments)
{
    return handle_syscall(arguments, (void *)arguments[0], arguments[1], false);
}

SEC("tp_btf/sys_exit")
int bpfscript_point_sys_exit(__u64 *arguments)
{
    const struct pt_regs *registers = (void *)arguments[0];
    return handle_syscall(arguments, (void *)registers, (__u32)syscall_number(registers), true);
}

/* The same under perf events; see syscall_route.lua. The second word of their records is the call's number.
 */
static __always_inline int handle_syscall_record(__u64 *record, bool is_exit)
{
    handle_syscall(record, (void *)bpf_task_pt_regs(bpf_get_current_task_btf()), record[1], is_exit);
    return PASS_ON;
}

SEC("tracepoint")
int bpfscript_point_perf_enter(__u64 *record)
{
    return handle_syscall_record(record, false);
}

SEC("tracepoint")
int bpfscript_point_perf_exit(__u64 *record)
{
    return handle_syscall_record(record, true);
}
