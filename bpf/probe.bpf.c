/*
 * Reads counters on entry to a BPF program and on its exit, and sums the differences for each CPU.
 *
 * Every instruction here is paid by every run of the target. The options are constants, so the verifier
 * removes what is not in use, and the loops are unrolled. The exit probe never interrupts itself on a CPU, so
 * its sums need not be atomic.
 *
 * A counter's reading includes one read of every counter, and a read is cheaper while its counter is off the
 * PMU. So once counters are multiplexed, the exit probe reads them all a second time. That shows what the
 * reads cost in this very run.
 */
#include "probe.h"

#include "histogram.h"
#include "probe_payers.h"
#include "program_types.h"

char LICENSE[] SEC("license") = "GPL";

/* PROBE_* flags and the number of events. One word, since each read of a constant costs four instructions. */
const volatile __u32 settings;

/* A bit for each meter whose event can be multiplexed. */
const volatile __u64 multiplexable;

/* The verifier allows no arithmetic on the address of a map until that has been through memory. */
volatile __u64 events_address;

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

/* NULL where the CPU has no such event. */
static __always_inline const struct perf_event *event_of(__u32 cpu, __u32 meter)
{
    if (!events_address)
        events_address = (__u64)&probe_events;
    const struct bpf_array *array = (void *)events_address;
    const struct bpf_event_entry *entry = NULL;
    __u64 slot = cpu * PROBE_MAX_EVENTS + meter - 1;
    bpf_probe_read_kernel(&entry, sizeof(void *),
                          (void *)array + bpf_core_field_offset(array->ptrs) + slot * sizeof(void *));
    return entry ? BPF_CORE_READ(entry, event) : NULL;
}

static __always_inline bool is_off_pmu(__u32 cpu, __u32 meter)
{
    const struct perf_event *event = multiplexable >> meter & 1 ? event_of(cpu, meter) : NULL;
    return event && BPF_CORE_READ(event, state) != PERF_EVENT_STATE_ACTIVE;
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

static __always_inline __u64 context_switches(__u32 chosen)
{
    /* Typed pointers to the task came just one version before the guard. */
    if (chosen >= PROBE_UNGUARDED) {
        const struct task_struct *untyped = (void *)bpf_get_current_task();
        return BPF_CORE_READ(untyped, nvcsw) + BPF_CORE_READ(untyped, nivcsw);
    }
    const struct task_struct *task = bpf_get_current_task_btf();
    return task->nvcsw + task->nivcsw;
}

static __always_inline __u32 cell_of_verdict(struct probe_cpu *here, void *context, __u32 chosen)
{
    __u64 value = 0;
    if (chosen & PROBE_FINDS_VERDICT)
        bpf_probe_read_kernel(&value, sizeof(value), context + (__u8)here->verdict_offset);
    else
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

static __always_inline void add_to_histogram(__u32 row, __u32 meter, __s64 cost)
{
    __u32 key = row * ((settings & PROBE_EVENT_COUNT) + 1) + meter;
    struct probe_histogram *histogram = bpf_map_lookup_elem(&probe_buckets, &key);
    __u64 bucket = bucket_of(cost & ~(cost >> 63));
    if (histogram)
        histogram->buckets[bucket < PROBE_BUCKETS ? bucket : PROBE_BUCKETS - 1]++;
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
    here->switches = context_switches(chosen);
    FOR_EACH_EVENT (meter)
        here->start[meter] = read_event(cpu, meter);
    if (chosen & PROBE_TIMED)
        here->start[0] = bpf_ktime_get_ns();
    return 0;
}

/* Checked after `start` was read: a run that nests at any moment before this takes the slot. */
static __always_inline bool claim_run(void *context, struct probe_cpu *here, __u32 chosen)
{
    barrier();
    if (here->run != (__u64)context || here->switches != context_switches(chosen))
        return false;
    here->run = 0;
    return true;
}

/* Only a counter that stood still can be off the PMU, which spares the others the look. */
static __noinline bool stood_off_pmu(__u32 meter, __u64 increase)
{
    return !increase && is_off_pmu(bpf_get_smp_processor_id(), meter);
}

static __noinline void add_cost(struct probe_cpu *here, struct probe_cell *cell, __u32 row, __u32 meter)
{
    bool twice = here->reread && meter > 0;
    __u64 cost = here->costs[meter], reread = twice ? here->rereads[meter] - cost : 0;
    if (twice && stood_off_pmu(meter, reread)) {
        cell->off[meter]++;
        return;
    }
    cell->sums[meter] += cost;
    cell->rereads[meter] += reread;
    if (settings & PROBE_HISTOGRAMS)
        add_to_histogram(row, meter, (__s64)(cost - reread - here->overheads[twice][meter]));
}

/*
 * Returns a number whose top bit is set if a cost is 0. Branches would make the time to a second reading
 * vary. The pointers keep the compiler from holding a second copy of either number.
 */
static __always_inline __u64 read_costs(struct probe_cpu *here, const __u32 *cpu, __u32 chosen, __u32 *events)
{
    __u32 count = *events;
    if (chosen & PROBE_TIMED)
        here->costs[0] = bpf_ktime_get_ns() - here->start[0];
    __u64 unusual = 0;
    FOR_EACH_EVENT (meter) {
        here->costs[meter] = read_event(*cpu, meter) - here->start[meter];
        unusual |= here->costs[meter] - 1;
    }
    *events = count;
    return unusual;
}

static __always_inline void reread_if_multiplexed(struct probe_cpu *here, __u32 cpu, __u32 count)
{
    if (here->reread) {
        FOR_EACH_EVENT (meter)
            here->rereads[meter] = read_event(cpu, meter) - here->start[meter];
    } else {
        FOR_EACH_EVENT (meter) {
            /* It is too late for this run's second reading, so the run is lost. */
            if (stood_off_pmu(meter, here->costs[meter])) {
                here->reread = PROBE_REREAD;
                here->run = 0;
            }
        }
    }
}

/* Adds to the payer's cell if there is one, and otherwise to one of the CPU's. */
static __always_inline void add_run(void *context, struct probe_cpu *here, __u32 cpu, struct probe_cell *cell,
                                    bool is_claimed)
{
    __u32 chosen = settings, count = chosen & PROBE_EVENT_COUNT;
    __u32 index = chosen & PROBE_BY_VERDICT ? cell_of_verdict(here, context, chosen) : 0;
    __u32 row = chosen & PROBE_BY_VERDICT ? cpu * PROBE_CELLS + index : cpu;
    if (!cell)
        cell = &here->cells[index];
    if (!is_claimed) {
        cell->lost++;
        return;
    }
    if (chosen & PROBE_TIMED)
        add_cost(here, cell, row, 0);
    FOR_EACH_EVENT (meter)
        add_cost(here, cell, row, meter);
    cell->reread += here->reread != 0;
    cell->measured++;
}

/* A function of its own, so that what it needs takes no registers from the usual case. */
static __noinline int end_unusual_run(void *context, struct probe_cpu *here)
{
    __u32 cpu = bpf_get_smp_processor_id(), chosen = settings;
    reread_if_multiplexed(here, cpu, chosen & PROBE_EVENT_COUNT);
    add_run(context, here, cpu, NULL, claim_run(context, here, chosen));
    return 0;
}

static __always_inline int end_run(void *context, __u32 chosen, __u32 count)
{
    /* It stays on the stack, which leaves a register free. */
    __u32 cpu = bpf_get_smp_processor_id();
    struct probe_cpu *here = bpf_map_lookup_elem(&probe_cpus, &cpu);
    if (!here)
        return 0;
    __u64 unusual = read_costs(here, &cpu, chosen, &count);
    if ((__s64)(unusual | here->reread) < 0 || chosen & (PROBE_BY_VERDICT | PROBE_HISTOGRAMS))
        return end_unusual_run(context, here);

    struct probe_cell *cell = &here->cells[0];
    if (!claim_run(context, here, chosen)) {
        cell->lost++;
        return 0;
    }
    if (chosen & PROBE_TIMED)
        cell->sums[0] += here->costs[0];
    FOR_EACH_EVENT (meter)
        cell->sums[meter] += here->costs[meter];
    cell->measured++;
    return 0;
}

/* It looks for the payer after the last reading, so that is no part of what the run seems to cost. */
static __always_inline void end_payers_run(void *context, __u32 chosen)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct probe_cpu *here = bpf_map_lookup_elem(&probe_cpus, &cpu);
    if (!here)
        return;
    __u32 count = chosen & PROBE_EVENT_COUNT;
    read_costs(here, &cpu, chosen, &count);
    reread_if_multiplexed(here, cpu, count);
    bool is_claimed = claim_run(context, here, chosen);

    struct payer_key payer = {.cpu = cpu};
    struct probe_cell *cell = NULL;
    if (here->takes_all) {
        /* The host calibrates before it probes anything else, which shows us its PID namespace. */
        begin_choosing();
    } else if (!find_payer(&payer)) {
        here->elsewhere++;
        return;
    } else if (split != SPLIT_NONE) {
        cell = cell_of_payer(&payer);
        here->elsewhere += cell != NULL;
    }
    add_run(context, here, cpu, cell, is_claimed);
}

/* Does the kernel's part where it has no guard: a run that ends within the exit probe is only counted. */
static __noinline bool set_exiting(bool exiting)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct probe_cpu *here = bpf_map_lookup_elem(&probe_cpus, &cpu);
    if (!here)
        return false;
    if (exiting && here->exiting) {
        atomic_add(&here->misses, 1);
        return false;
    }
    here->exiting = exiting;
    return true;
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
    if (chosen >= PROBE_UNGUARDED && !set_exiting(true))
        return 0;
    end_run(context, chosen, chosen & PROBE_EVENT_COUNT);
    if (settings >= PROBE_UNGUARDED)
        set_exiting(false);
    return 0;
}

/* In its place, for a session that has targets or tells payers apart. */
SEC("fexit")
int bpfscript_payer_exit(void *context)
{
    if (settings >= PROBE_UNGUARDED && !set_exiting(true))
        return 0;
    end_payers_run(context, settings);
    if (settings >= PROBE_UNGUARDED)
        set_exiting(false);
    return 0;
}

/* A probe keeps its target loaded. The count of references shows whether anything else still does. */
SEC("iter/bpf_prog")
int bpfscript_refs(struct bpf_iter__bpf_prog *context)
{
    const struct bpf_prog *program = context->prog;
    if (program) {
        struct probe_references references = {program->aux->id, program->aux->refcnt.counter};
        bpf_seq_write(context->meta->seq, &references, sizeof(references));
    }
    return 0;
}
