/* What a BPF program on a USDT point includes. */
#ifndef USDT_PROGRAM_H
#define USDT_PROGRAM_H

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

/* Unlike the kernel's header, this also serves a cross build. */
#ifdef __TARGET_ARCH_arm64
struct pt_regs;
struct user_pt_regs {
    __u64 regs[31], sp, pc, pstate;
};
#else
#include <asm/ptrace.h>
#endif

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <bpf/usdt.bpf.h>

#endif
