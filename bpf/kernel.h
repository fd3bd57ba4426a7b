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

struct bpf_iter_meta;
struct bpf_local_storage;
struct cgroup;
struct pid_namespace;

struct upid {
    int nr;
    struct pid_namespace *ns;
} KERNEL_TYPE;

struct pid {
    unsigned int level;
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

enum cgroup_subsys_id { perf_event_cgrp_id };

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
} KERNEL_TYPE;

struct task_struct {
    unsigned int flags;
    int pid;
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct css_set *cgroups;
    struct bpf_local_storage *bpf_storage;
} KERNEL_TYPE;

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
} KERNEL_TYPE;

enum perf_event_state { PERF_EVENT_STATE_INACTIVE, PERF_EVENT_STATE_ACTIVE };

struct perf_event {
    enum perf_event_state state;
    int cpu;
    __u64 total_time_enabled;
    __u64 total_time_running;
} KERNEL_TYPE;

struct bpf_event_entry {
    struct perf_event *event;
} KERNEL_TYPE;

struct bpf_array {
    void *ptrs[1];
} KERNEL_TYPE;

#endif
