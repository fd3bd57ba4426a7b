/* Programs that only count their runs, for the hooks that hook_hits.c hits. */
#include "usdt_program.h"

#ifdef __TARGET_ARCH_arm64
#define GETPPID "__arm64_sys_getppid"
#else
#define GETPPID "__x64_sys_getppid"
#endif

__u64 hits;

#define COUNTING(section, name)                                                                              \
    SEC(section) int name(void *context)                                                                     \
    {                                                                                                        \
        hits++;                                                                                              \
        return 0;                                                                                            \
    }

COUNTING("uprobe", at_uprobe)
COUNTING("uprobe", at_uprobe_too)
COUNTING("uretprobe", at_uretprobe)
COUNTING("usdt", at_usdt)
COUNTING("kprobe/" GETPPID, at_kprobe)
COUNTING("kretprobe/" GETPPID, at_kretprobe)
COUNTING("?kprobe.multi/" GETPPID, at_kprobes)
COUNTING("?fexit/security_task_kill", at_fexit)
COUNTING("tp/syscalls/sys_enter_getppid", at_syscall)
COUNTING("tp/syscalls/sys_exit_getppid", at_syscall_exit)
COUNTING("tp/raw_syscalls/sys_enter", at_any_syscall)
COUNTING("raw_tp/sys_enter", at_raw_syscall)
COUNTING("raw_tp/sys_exit", at_raw_syscall_exit)
COUNTING("tp/signal/signal_generate", at_tracepoint)
COUNTING("raw_tp/signal_generate", at_raw_tracepoint)
COUNTING("?tp_btf/signal_generate", at_btf_tracepoint)
COUNTING("xdp", at_no_hook)

char LICENSE[] SEC("license") = "GPL";
