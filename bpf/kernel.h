/*
 * What every BPF program includes: the UAPI, libbpf's helpers, and the kernel types that we read. Each type
 * lists only the fields in use; CO-RE finds where they lie in the running kernel.
 */
#ifndef BS_BPF_KERNEL_H
#define BS_BPF_KERNEL_H

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define KERNEL_TYPE __attribute__((preserve_access_index))

struct task_struct {
    int pid;
    int tgid;
} KERNEL_TYPE;

#endif
