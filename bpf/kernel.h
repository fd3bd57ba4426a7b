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

/* Newer clangs make __sync_fetch_and_add fetch even where nobody looks, which needs Linux 5.12. */
#define atomic_add(counter, amount) ((void)__atomic_fetch_add(counter, amount, __ATOMIC_RELAXED))

/* In assembly, because clang would test one copy of the value and use another, which the verifier refuses. */
#define at_most(value, limit)                                                                                \
    ({                                                                                                       \
        __u64 bounded = (value);                                                                             \
        asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(bounded) : "i"(limit));                           \
        bounded;                                                                                             \
    })

/* The address of a field, without reading anything. */
#define MEMBER(pointer, field) ((void *)(pointer) + bpf_core_field_offset((pointer)->field))

/* The struct whose field is at that address. */
#define CONTAINER(address, type, field)                                                                      \
    ((type *)((void *)(address)-bpf_core_field_offset(((type *)0)->field)))

/* NULL if it cannot be read. */
static __always_inline void *pointer_at(const void *address)
{
    void *pointer;
    bpf_probe_read_kernel(&pointer, sizeof(pointer), address);
    return pointer;
}

struct bpf_local_storage;
struct cgroup;
struct pid_namespace;

struct upid {
    int nr;
    struct pid_namespace *ns;
} KERNEL_TYPE;

struct hlist_head {
    struct hlist_node *first;
} KERNEL_TYPE;

struct pid {
    unsigned int level;
    struct hlist_head tasks[1];
    struct upid numbers[1];
} KERNEL_TYPE;

struct kernfs_node {
    __u64 id;
} KERNEL_TYPE;

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
} KERNEL_TYPE;

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
} KERNEL_TYPE;

enum cgroup_subsys_id {
    perf_event_cgrp_id
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
} KERNEL_TYPE;

struct rq {
    __u64 clock;
} KERNEL_TYPE;

struct cfs_rq {
    struct rq *rq;
} KERNEL_TYPE;

struct sched_entity {
    unsigned char sched_delayed;
    struct cfs_rq *cfs_rq;
} KERNEL_TYPE;

struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay;
    unsigned long long last_arrival;
    unsigned long long last_queued;
} KERNEL_TYPE;

struct thread_info {
    __u32 status; /* x86 */
    __u32 cpu;
} KERNEL_TYPE;

struct list_head {
    struct list_head *next, *prev;
} KERNEL_TYPE;

struct signal_struct {
    struct list_head thread_head;
} KERNEL_TYPE;

typedef struct {
    int counter;
} KERNEL_TYPE atomic_t;

typedef struct {
    long counter;
} KERNEL_TYPE atomic_long_t;

struct rw_semaphore {
    atomic_long_t count;
    atomic_long_t owner;
    struct list_head wait_list;        /* on older kernels */
    struct rwsem_waiter *first_waiter; /* on newer ones */
} KERNEL_TYPE;

struct rt_mutex_base {
    struct task_struct *owner;
} KERNEL_TYPE;

struct rwbase_rt {
    atomic_t readers;
    struct rt_mutex_base rtmutex;
} KERNEL_TYPE;

/* As PREEMPT_RT has it. */
struct rw_semaphore___rt {
    struct rwbase_rt rwbase;
} KERNEL_TYPE;

struct mm_struct {
    struct rw_semaphore mmap_lock;
    unsigned long start_code;
    unsigned long end_code;
    unsigned long start_stack;
    unsigned long arg_start;
    unsigned long arg_end;
    unsigned long env_end;
} KERNEL_TYPE;

struct pt_regs {
    unsigned long sp;
#ifdef __TARGET_ARCH_arm64
    unsigned long pc;
    int syscallno;
    __u64 regs[31], orig_x0, pstate;
#else
    unsigned long ip;
    unsigned long orig_ax, di, si, dx;
#endif
} KERNEL_TYPE;

struct qstr {
    __u32 len;
    const unsigned char *name;
} KERNEL_TYPE;

struct super_block {
    unsigned long s_magic;
    __u32 s_dev;
} KERNEL_TYPE;

struct address_space {
    struct inode *host;
} KERNEL_TYPE;

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    long long i_size;
    struct rw_semaphore i_rwsem;
    struct hlist_head i_dentry;
    struct file_lock_context *i_flctx;
    struct address_space i_data;
    void *i_private;
} KERNEL_TYPE;

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
} KERNEL_TYPE;

struct vfsmount {
    struct dentry *mnt_root;
} KERNEL_TYPE;

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
} KERNEL_TYPE;

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
} KERNEL_TYPE;

struct file {
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_mode;
    long long f_pos;
    void *private_data;
} KERNEL_TYPE;

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
} KERNEL_TYPE;

struct files_struct {
    struct fdtable *fdt;
} KERNEL_TYPE;

struct return_instance {
    unsigned long stack;
    unsigned long orig_ret_vaddr;
    struct return_instance *next;
} KERNEL_TYPE;

struct uprobe_task {
    struct return_instance *return_instances;
} KERNEL_TYPE;

struct thread_struct {
#ifdef __TARGET_ARCH_arm64
    struct {
        unsigned long tp_value;
    } KERNEL_TYPE uw;
#else
    unsigned long fsbase;
#endif
} KERNEL_TYPE;

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state; /* NOLINT: the kernel's name */
    void *stack;
    int exit_state;
    int exit_signal;
    int on_cpu;
    int on_rq;
    struct sched_entity se;
    struct sched_info sched_info;
    struct mm_struct *mm;
    struct task_struct *real_parent;
    __u64 start_time;
    __u64 self_exec_id;
    char comm[16];
    unsigned int flags;
    unsigned int in_execve : 1;
    int pid;
    int tgid;
    unsigned long nvcsw;
    unsigned long nivcsw;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct list_head thread_node;
    struct signal_struct *signal;
    struct css_set *cgroups;
    struct files_struct *files;
    struct uprobe_task *utask;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct thread;
    struct bpf_local_storage *bpf_storage;
} KERNEL_TYPE;

struct bpf_iter_meta {
    struct seq_file *seq;
    __u64 session_id;
} KERNEL_TYPE;

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
} KERNEL_TYPE;

enum perf_event_state {
    PERF_EVENT_STATE_INACTIVE,
    PERF_EVENT_STATE_ACTIVE
};

struct perf_event_mmap_page {
    __u64 data_head, data_tail, data_size;
} KERNEL_TYPE;

struct perf_buffer {
    struct perf_event_mmap_page *user_page;
} KERNEL_TYPE;

struct perf_event {
    struct perf_buffer *rb;
    enum perf_event_state state;
    int cpu;
    __u64 total_time_enabled;
    __u64 total_time_running;
} KERNEL_TYPE;

struct bpf_perf_event_data_kern {
    struct perf_event *event;
} KERNEL_TYPE;

struct bpf_event_entry {
    struct perf_event *event;
} KERNEL_TYPE;

struct bpf_array {
    void *ptrs[1];
} KERNEL_TYPE;

#endif
