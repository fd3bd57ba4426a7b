/* The settings of a session on probe points, which threads it measures, and their meters. */
#ifndef BS_BPF_POINT_THREADS_H
#define BS_BPF_POINT_THREADS_H

#include "point_texts.h"
#include "probe.h"
#include "target_marks.h"

/* The verifier knows these, and so leaves out whatever a session does not use. */
const volatile struct point_settings settings;

struct point_state state;

/* Programs on uprobes can be preempted, so their scratch space has to be the thread's and not the CPU's. */
struct point_thread {
    bool is_busy, is_running;
    __u32 open_calls;
    __u64 switches;
    __u64 counted[POINT_METERS]; /* in its earlier turns on a CPU */
    __u64 arrived[POINT_METERS]; /* the CPU's readings when this turn began */
    __u64 spent[POINT_METERS];   /* by the probes of its calls */
    __u64 readings[POINT_METERS], costs[POINT_METERS], overheads[POINT_METERS];
    __u64 context; /* the address that the offsets of arguments are from */
    struct span_totals span_end;
    struct point_call_key held_key;
    struct point_call call;
    struct path_walk walk;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct point_thread);
} point_threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} point_events SEC(".maps");

#define FOR_EACH_METER(meter)                                                                                \
    for (__u32 meter = 0; meter < POINT_METERS && meter <= settings.event_count; meter++)

#define FOR_EACH_EVENT(meter)                                                                                \
    for (__u32 meter = 1; meter < POINT_METERS && meter <= settings.event_count; meter++)

static __always_inline __u64 current_memory(void)
{
    return (__u64)bpf_get_current_task_btf()->mm;
}

static __always_inline __u64 target_cgroup_of(struct task_struct *task)
{
    return wanted_cgroup(cgroup_of(task, targets.unified));
}

static __always_inline bool is_target_thread(struct task_struct *task)
{
    return !targets.by_task || counts(task);
}

/* These two can change during a call, which then belongs to where it began. */
static __always_inline bool is_in_target_place(struct task_struct *task)
{
    __u32 cpu = bpf_get_smp_processor_id() % POINT_MAX_CPUS;
    if (settings.some_cpus && !(settings.cpus[cpu / 64] >> cpu % 64 & 1))
        return false;
    return !targets.by_cgroup || target_cgroup_of(task);
}

/* Gives the caller the thread's scratch space, until it clears `is_busy`. */
static __always_inline struct point_thread *claim_thread(struct task_struct *task)
{
    struct point_thread *thread =
        bpf_task_storage_get(&point_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!thread || thread->is_busy)
        return NULL;
    thread->is_busy = true;
    barrier();
    return thread;
}

static __always_inline void release_thread(struct point_thread *thread)
{
    barrier();
    thread->is_busy = false;
}

/* Where a CPU has no such event, every read gives the same error, and so adds nothing. */
static __always_inline __u64 read_event(__u32 meter)
{
    return bpf_perf_event_read(&point_events, bpf_get_smp_processor_id() * PROBE_MAX_EVENTS + meter - 1);
}

static __always_inline void begin_turn(struct point_thread *thread)
{
    FOR_EACH_EVENT (meter)
        thread->arrived[meter] = read_event(meter);
    thread->is_running = true;
}

/* A switch in the middle would spoil the sums, so then it reads again. */
static __noinline void read_meters(struct point_thread *thread, __u64 *readings)
{
    bool is_first_turn = !thread->is_running;
    for (int attempt = 0; attempt < 3; attempt++) {
        __u64 switches = thread->switches;
        if (is_first_turn)
            begin_turn(thread);
        readings[0] = bpf_ktime_get_ns();
        FOR_EACH_EVENT (meter)
            readings[meter] = read_event(meter) - thread->arrived[meter] + thread->counted[meter];
        if (!settings.event_count || switches == thread->switches)
            return;
    }
}

/* Makes the CPUs' counters follow the threads that have hit a point. */
SEC("tp_btf/sched_switch")
int BPF_PROG(bpfscript_point_switch, bool preempt, struct task_struct *previous, struct task_struct *next)
{
    struct point_thread *thread = bpf_task_storage_get(&point_threads, previous, NULL, 0);
    if (thread && thread->is_running) {
        FOR_EACH_EVENT (meter)
            thread->counted[meter] += read_event(meter) - thread->arrived[meter];
        thread->is_running = false;
    }
    if (thread)
        thread->switches++;
    thread = bpf_task_storage_get(&point_threads, next, NULL, 0);
    if (thread)
        begin_turn(thread);
    return 0;
}

/*
 * Some kernels run no program as certain tasks leave a CPU. Where this later tracepoint exists, the thread
 * that comes next begins its own turn. Elsewhere that turn would count nothing.
 */
SEC("raw_tp/sched_exit_tp")
int bpfscript_point_resume(void *context)
{
    struct point_thread *thread = bpf_task_storage_get(&point_threads, bpf_get_current_task_btf(), NULL, 0);
    if (thread && !thread->is_running)
        begin_turn(thread);
    return 0;
}

#endif
