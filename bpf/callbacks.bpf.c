/*
 * Times the callbacks of bpf_timer and bpf_wq. The kernel calls those directly, so neither its run statistics
 * nor a probe on the program's entry sees them. The tracepoints around every timer and work item do.
 */
#include "callbacks.h"

#include "program_types.h"

char LICENSE[] SEC("license") = "GPL";

enum {
    MAX_FUNCTIONS = 256, /* the verifier's limit */
    OWN_TIMERS = 5,
    OWN_TIMER_SPACING_NS = 250000,
    CLOCK_MONOTONIC = 1,
};

struct run {
    struct callback_key callback;
    __u64 start;
};

/* By the timer or work item. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, CALLBACKS_MAX);
    __type(key, __u64);
    __type(value, struct run);
} callback_runs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, CALLBACKS_MAX);
    __type(key, struct callback_key);
    __type(value, struct callback_totals);
} callback_totals SEC(".maps");

/* Whether a kernel function is the one that calls BPF callbacks, by its address. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, CALLBACKS_MAX);
    __type(key, __u64);
    __type(value, bool);
} callback_callers SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct callback_cpu);
} callback_cpus SEC(".maps");

/* Once it is known, a timer of another kind costs next to nothing. */
__u64 timer_caller;

/* Asks the kernel for the name, since kptr_restrict can hide the address from the host. */
static __always_inline bool is_named(__u64 function, const char *wanted, __u32 length)
{
    const bool *known = bpf_map_lookup_elem(&callback_callers, &function);
    if (known)
        return *known;
    char name[16] = {0};
    if (BPF_SNPRINTF(name, sizeof(name), "%ps", function) < 0)
        return false;
    bool same = true;
#pragma unroll
    for (__u32 i = 0; i < length; i++)
        same &= name[i] == wanted[i];
    bpf_map_update_elem(&callback_callers, &function, &same, BPF_NOEXIST);
    return same;
}

#define IS_NAMED(function, name) is_named((__u64)(function), name, sizeof(name) - 1)

static __always_inline struct callback_cpu *this_cpu(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&callback_cpus, &zero);
}

/* It stands still while the task is queued, as a work item's is whenever it is preempted. */
static __always_inline __u64 clock_of_task(void)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    __u64 queued = bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
    return bpf_ktime_get_ns() - queued;
}

static __always_inline __u64 position_of(const struct bpf_prog *program, const void *callback)
{
    struct bpf_prog **functions = BPF_CORE_READ(program, aux, func);
    __u32 count = BPF_CORE_READ(program, aux, func_cnt);
    for (__u32 i = 0; i < count && i < MAX_FUNCTIONS; i++) {
        const struct bpf_prog *function = NULL;
        bpf_probe_read_kernel(&function, sizeof(void *), functions + i);
        if (BPF_CORE_READ(function, bpf_func) == callback)
            return i;
    }
    return 0;
}

static __always_inline int begin_run(__u64 item, const struct bpf_prog *program, const void *callback)
{
    struct run run = {.callback = {(__u64)callback, BPF_CORE_READ(program, aux, id)}};
    if (!callback || !run.callback.program)
        return 0;
    if (!bpf_map_lookup_elem(&callback_totals, &run.callback)) {
        struct callback_totals none = {.function = position_of(program, callback)};
        bpf_map_update_elem(&callback_totals, &run.callback, &none, BPF_NOEXIST);
    }
    bpf_map_update_elem(&callback_runs, &item, &run, BPF_ANY);
    struct run *stored = bpf_map_lookup_elem(&callback_runs, &item);
    if (stored)
        stored->start = clock_of_task();
    return 0;
}

static __always_inline int end_run(__u64 item)
{
    const struct run *run = bpf_map_lookup_elem(&callback_runs, &item);
    if (!run)
        return 0;
    __s64 elapsed = (__s64)(clock_of_task() - run->start);
    struct callback_totals *totals = bpf_map_lookup_elem(&callback_totals, &run->callback);
    if (totals) {
        __sync_fetch_and_add(&totals->nanoseconds, elapsed > 0 ? elapsed : 0);
        __sync_fetch_and_add(&totals->runs, 1);
    }
    bpf_map_delete_elem(&callback_runs, &item);
    return 0;
}

SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(bpfscript_timer_entry, struct hrtimer *timer)
{
    struct callback_cpu *here = this_cpu();
    __u64 function = (__u64)timer->function;
    if (!here)
        return 0;
    here->firings++;
    if (timer_caller ? function != timer_caller : !IS_NAMED(function, "bpf_timer_cb"))
        return 0;
    if (!timer_caller)
        timer_caller = function;
    here->timer = (__u64)timer;
    const struct bpf_hrtimer *owner = (void *)timer - bpf_core_field_offset(struct bpf_hrtimer, timer);
    if (bpf_core_field_exists(owner->cb))
        return begin_run((__u64)timer, BPF_CORE_READ(owner, cb.prog), BPF_CORE_READ(owner, cb.callback_fn));
    const struct bpf_hrtimer___flat *flat = (const void *)owner;
    return begin_run((__u64)timer, BPF_CORE_READ(flat, prog), BPF_CORE_READ(flat, callback_fn));
}

SEC("tp_btf/hrtimer_expire_exit")
int BPF_PROG(bpfscript_timer_exit, struct hrtimer *timer)
{
    struct callback_cpu *here = this_cpu();
    if (!here || here->timer != (__u64)timer)
        return 0;
    here->timer = 0;
    return end_run((__u64)timer);
}

SEC("tp_btf/workqueue_execute_start")
int BPF_PROG(bpfscript_work_entry, struct work_struct *work)
{
    struct callback_cpu *here = this_cpu();
    if (here)
        here->firings++;
    if (!bpf_core_type_exists(struct bpf_work) || !IS_NAMED(work->func, "bpf_wq_work"))
        return 0;
    const struct bpf_work *owner = (void *)work - bpf_core_field_offset(struct bpf_work, work);
    return begin_run((__u64)work, BPF_CORE_READ(owner, cb.prog), BPF_CORE_READ(owner, cb.callback_fn));
}

SEC("tp_btf/workqueue_execute_end")
int BPF_PROG(bpfscript_work_exit, struct work_struct *work)
{
    return end_run((__u64)work);
}

struct own_timer {
    struct bpf_timer timer;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, OWN_TIMERS);
    __type(key, __u32);
    __type(value, struct own_timer);
} callback_timers SEC(".maps");

/* Totals are kept by function, so with one for each timer the host can leave out a call that was stalled. */
#define EMPTY_CALLBACK(number)                                                                               \
    static int do_nothing_##number(void *map, __u32 *key, struct own_timer *own)                             \
    {                                                                                                        \
        return 0;                                                                                            \
    }

EMPTY_CALLBACK(0)
EMPTY_CALLBACK(1)
EMPTY_CALLBACK(2)
EMPTY_CALLBACK(3)
EMPTY_CALLBACK(4)

static __always_inline void set_off(__u32 number, void *callback)
{
    __u32 key = number;
    struct own_timer *own = bpf_map_lookup_elem(&callback_timers, &key);
    if (own) {
        bpf_timer_init(&own->timer, &callback_timers, CLOCK_MONOTONIC);
        bpf_timer_set_callback(&own->timer, callback);
        bpf_timer_start(&own->timer, (__u64)number * OWN_TIMER_SPACING_NS, 0);
    }
}

/* Sets off some empty callbacks. What they read is the cost of the timing itself. */
SEC("socket")
int bpfscript_empty_timers(struct __sk_buff *packet)
{
    set_off(0, do_nothing_0);
    set_off(1, do_nothing_1);
    set_off(2, do_nothing_2);
    set_off(3, do_nothing_3);
    set_off(4, do_nothing_4);
    return 0;
}
