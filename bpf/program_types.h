/* The kernel's own records of BPF programs, timers and work items, declared as in kernel.h. */
#ifndef BS_BPF_PROGRAM_TYPES_H
#define BS_BPF_PROGRAM_TYPES_H

#include "kernel.h"

typedef struct {
    __s64 counter;
} KERNEL_TYPE atomic64_t;

struct bpf_prog_aux {
    atomic64_t refcnt;
    __u32 id;
    __u32 func_cnt;
    struct bpf_prog **func;
} KERNEL_TYPE;

struct bpf_prog {
    void *bpf_func;
    struct bpf_prog_aux *aux;
} KERNEL_TYPE;

struct bpf_iter__bpf_prog {
    struct bpf_iter_meta *meta;
    struct bpf_prog *prog;
} KERNEL_TYPE;

struct bpf_trampoline {
    __u64 key;
} KERNEL_TYPE;

struct bpf_tracing_link {
    struct bpf_trampoline *trampoline;
    struct bpf_prog *tgt_prog;
} KERNEL_TYPE;

struct hrtimer {
    void *function;
} KERNEL_TYPE;

struct work_struct {
    void *func;
} KERNEL_TYPE;

struct bpf_async_cb {
    struct bpf_prog *prog;
    void *callback_fn;
} KERNEL_TYPE;

struct bpf_hrtimer {
    struct bpf_async_cb cb;
    struct hrtimer timer;
} KERNEL_TYPE;

/* Before timers and work items shared their first part. */
struct bpf_hrtimer___flat {
    struct bpf_prog *prog;
    void *callback_fn;
} KERNEL_TYPE;

struct bpf_work {
    struct bpf_async_cb cb;
    struct work_struct work;
} KERNEL_TYPE;

#endif
