/*
 * Reads counters on entry to a BPF program and on its exit, and sums the differences for each CPU.
 *
 * Every instruction here is paid by every run of the target. The options are constants, so the verifier
 * removes what is not in use, and the loops are unrolled. The kernel never lets a probe interrupt itself on
 * a CPU, so nothing needs to be atomic.
 */
#include "probe.h"

#include "kernel.h"

char LICENSE[] SEC("license") = "GPL";

/* PROBE_* flags and the number of events. One word, since each read of a constant costs four instructions. */
const volatile __u32 settings;

/* What each meter reads for an empty program. Histograms need it taken off before a bucket is chosen. */
__u64 overheads[PROBE_METERS];

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} probe_events SEC(".maps");

/* Plain arrays, since their lookups are inlined on every kernel and the host can map them. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct probe_cpu));
} probe_cpus SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct probe_histogram));
} probe_buckets SEC(".maps");

/*
 * Debian's 6.12 rejects bpf_perf_event_read_value in tracing programs. This helper works on every kernel and
 * is the cheaper one. Where a CPU has no event, both reads give the same error and so add nothing.
 */
static __always_inline __u64 read_event(__u32 cpu, __u32 meter)
{
    return bpf_perf_event_read(&probe_events, cpu * PROBE_MAX_EVENTS + meter - 1);
}

/* Hides the value from the compiler, which would otherwise keep the outcome of every test on the stack. */
static __always_inline __u32 opaque(__u32 value)
{
    barrier_var(value);
    return value;
}

/* Unrolled, with a test for each event that the verifier then takes out. */
#define FOR_EACH_EVENT(meter)                                                                                \
    count = opaque(count);                                                                                   \
    _Pragma("unroll") for (__u32 meter = 1; meter < PROBE_METERS; meter++) if (meter <= count)

static __always_inline __u64 context_switches(void)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    return task->nvcsw + task->nivcsw;
}

static __always_inline __u32 cell_of_verdict(struct probe_cpu *here, void *context)
{
    __u64 value = 0;
    bpf_get_func_ret(context, &value);
    __u64 verdict = (__u32)value | PROBE_VERDICT_TAKEN;
#pragma unroll
    for (__u32 cell = 0; cell < PROBE_VERDICTS; cell++) {
        if (!here->verdicts[cell])
            here->verdicts[cell] = verdict;
        if (here->verdicts[cell] == verdict)
            return cell;
    }
    return PROBE_VERDICTS;
}

/* Without branches, which the verifier would follow one by one for every meter. */
static __always_inline __u64 bucket_of(__u64 cost)
{
    __u64 shift = 0;
#pragma unroll
    for (__u64 step = 32; step > 0; step /= 2) {
        __u64 above = -(cost >> (shift + step + PROBE_BUCKET_BITS));
        barrier_var(above);
        shift += (above >> 63) * step;
    }
    return (shift << PROBE_BUCKET_BITS) + (cost >> shift);
}

static __always_inline void add_to_histograms(const __u64 *costs, __u32 row, __u32 count)
{
#pragma nounroll
    for (__u32 meter = !(settings & PROBE_TIMED); meter <= count && meter < PROBE_METERS; meter++) {
        __u32 key = row * (count + 1) + meter;
        struct probe_histogram *histogram = bpf_map_lookup_elem(&probe_buckets, &key);
        __s64 cost = (__s64)(costs[meter] - overheads[meter]);
        __u64 bucket = bucket_of(cost & ~(cost >> 63));
        if (histogram)
            histogram->buckets[bucket < PROBE_BUCKETS ? bucket : PROBE_BUCKETS - 1]++;
    }
}

/* Both probes of a run get the same address, on that run's stack, so it tells concurrent runs apart. */
SEC("fentry")
int bpfscript_entry(void *context)
{
    __u32 chosen = settings, count = chosen & PROBE_EVENT_COUNT;
    __u32 cpu = bpf_get_smp_processor_id(), key = cpu;
    struct probe_cpu *here = bpf_map_lookup_elem(&probe_cpus, &key);
    if (!here)
        return 0;
    here->run = (__u64)context;
    here->switches = context_switches();
    FOR_EACH_EVENT (meter)
        here->start[meter] = read_event(cpu, meter);
    if (chosen & PROBE_TIMED)
        here->start[0] = bpf_ktime_get_ns();
    return 0;
}

static __always_inline int end_run(void *context, __u32 chosen, __u32 count)
{
    __u32 cpu = bpf_get_smp_processor_id(), key = cpu;
    struct probe_cpu *here = bpf_map_lookup_elem(&probe_cpus, &key);
    if (!here)
        return 0;
    if (chosen & PROBE_TIMED)
        here->costs[0] = bpf_ktime_get_ns() - here->start[0];
    FOR_EACH_EVENT (meter)
        here->costs[meter] = read_event(cpu, meter) - here->start[meter];
    __u32 index = chosen & PROBE_BY_VERDICT ? cell_of_verdict(here, context) : 0;
    struct probe_cell *cell = &here->cells[index];

    /* Checked after `start` was read: a run that nests at any moment before this takes the slot. */
    barrier();
    if (here->run != (__u64)context || here->switches != context_switches()) {
        cell->lost++;
        return 0;
    }
    here->run = 0;
    if (chosen & PROBE_TIMED)
        cell->sums[0] += here->costs[0];
    FOR_EACH_EVENT (meter)
        cell->sums[meter] += here->costs[meter];
    if (chosen & PROBE_HISTOGRAMS)
        add_to_histograms(here->costs, chosen & PROBE_BY_VERDICT ? cpu * PROBE_CELLS + index : cpu, count);
    cell->measured++;
    return 0;
}

/* The usual cases have copies of their own, which spares them the register spills of the general one. */
SEC("fexit")
int bpfscript_exit(void *context)
{
    __u32 chosen = settings;
    if (chosen <= PROBE_EVENT_COUNT)
        return end_run(context, 0, chosen);
    if (chosen <= (PROBE_EVENT_COUNT | PROBE_TIMED))
        return end_run(context, PROBE_TIMED, chosen & PROBE_EVENT_COUNT);
    return end_run(context, chosen, chosen & PROBE_EVENT_COUNT);
}
