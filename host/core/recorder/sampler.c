#include "core/recorder/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/base/array.h"
#include "core/perf/comms.h"
#include "core/perf/sample.h"
#include "core/system/descriptors.h"

enum {
    KERNEL_SAMPLE_BYTES = 256,
    MIN_RING = 128 << 10,
    MAX_RING = 4 << 20,
    MAX_ALL_RINGS = 128 << 20,
    BURST_RING = 32 << 20,
    MAX_ALL_BURST_RINGS = 1 << 30,
    BURST_MEMORY_DIVISOR = 64,
    MAX_WAKE_BYTES = 1 << 20,
};

struct bs_sampler {
    struct bs_sampler_options options;
    struct bs_sample_form form;
    struct bs_rings *rings;
    struct bs_throttle *throttle;
    bool keeps_idle;
    uint32_t awaited_tid;      /* or 0 */
    struct bs_comms *comms;    /* NULL where programs are sampled */
    BS_ARRAY(pid_t) only_pids; /* unless empty; old kernels sample their child processes too */
    struct bs_sampler_counts counts;
    uint64_t sum_of_periods;
    struct bs_stack_draft draft;
};

/* A power of two that holds `wanted`, or less if all CPUs' rings would take more than `in_all`. */
static size_t fit_ring(size_t wanted, size_t in_all)
{
    size_t cpus = sysconf(_SC_NPROCESSORS_ONLN), bytes = MIN_RING;
    while (bytes < wanted && 2 * bytes * cpus <= in_all)
        bytes *= 2;
    return bytes;
}

/* Room for about half a second; or, as events with a period come at the workload's own pace, for a burst. */
static size_t ring_bytes(const struct bs_sampler_options *options)
{
    if (options->period && options->user) {
        size_t share = (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / BURST_MEMORY_DIVISOR;
        return fit_ring(BURST_RING, MAX(MIN(share, MAX_ALL_BURST_RINGS), MAX_ALL_RINGS));
    }
    size_t sample = KERNEL_SAMPLE_BYTES + (options->user ? BS_SAMPLE_STACK_BYTES : 0);
    return fit_ring(options->period ? MAX_RING : MIN(sample * options->frequency / 2, MAX_RING),
                    MAX_ALL_RINGS);
}

struct bs_sampler *bs_sampler_open(const struct bs_sampler_options *options, struct bs_error *error)
{
    struct bs_sampler *sampler = calloc(1, sizeof(*sampler));
    if (!sampler || (options->user && !(sampler->comms = calloc(1, sizeof(*sampler->comms))))) {
        free(sampler);
        bs_fail_memory(error);
        return NULL;
    }
    sampler->options = *options;
    size_t bytes = ring_bytes(options);
    sampler->form = (struct bs_sample_form){options->frequency, options->period, options->user != NULL};
    sampler->rings = bs_rings_open(bytes, MIN(bytes / 4, MAX_WAKE_BYTES), error);
    if (!sampler->rings || !(sampler->throttle = bs_throttle_open(sampler->rings, error))) {
        bs_sampler_close(sampler);
        return NULL;
    }
    return sampler;
}

void bs_sampler_close(struct bs_sampler *sampler)
{
    if (!sampler)
        return;
    bs_throttle_close(sampler->throttle);
    bs_rings_close(sampler->rings);
    free(sampler->comms);
    free(sampler->only_pids.items);
    free(sampler);
}

static bool is_listed(const struct bs_sampler *sampler, pid_t pid)
{
    for (size_t i = 0; i < sampler->only_pids.count; i++) {
        if (sampler->only_pids.items[i] == pid)
            return true;
    }
    return false;
}

int bs_sampler_add(struct bs_sampler *sampler, const struct perf_event_attr *event, const char *name,
                   const struct bs_sampler_place *place, struct bs_error *error)
{
    struct perf_event_attr attr = *event;
    bs_sample_ask(&attr, &sampler->form);
    bool is_clock = bs_event_is_clock(&attr);
    sampler->keeps_idle = attr.type == PERF_TYPE_TRACEPOINT || (attr.type == PERF_TYPE_SOFTWARE && !is_clock);
    if (is_clock && place->tid < 0 && !place->cgroup && !attr.exclude_kernel && !attr.exclude_idle)
        bs_throttle_guard(sampler->throttle, place->cpu, attr.sample_period);
    attr.disabled = 1;
    /* Otherwise it takes turns with others' events on a crowded PMU, and misses the time between. */
    attr.pinned = 1;
    attr.inherit = place->inherit;
    attr.inherit_thread = place->inherit && place->only_threads;
    if (place->pid && !is_listed(sampler, place->pid)) {
        pid_t *slot = BS_PUSH(&sampler->only_pids, error);
        if (!slot)
            return -1;
        *slot = place->pid;
    }
    /* A default that some PMUs refuse; a guest's samples have no stack here anyway. */
    attr.exclude_guest = 0;
    if (sampler->comms && place->tid > 0)
        bs_comms_find(sampler->comms, place->tid);
    if (!place->cgroup)
        return bs_rings_attach(sampler->rings, &attr, place->tid, place->cpu, 0, name, error);

    int folder = open(place->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return bs_fail_errno(error, errno, "cannot open the cgroup %s", place->cgroup);
    int result =
        bs_rings_attach(sampler->rings, &attr, folder, place->cpu, PERF_FLAG_PID_CGROUP, name, error);
    bs_close(&folder);
    if (result < 0 && error->kind == BS_UNSUPPORTED && attr.type == PERF_TYPE_SOFTWARE)
        return bs_fail(error, BS_NOT_FOUND, "cannot sample %s: it is gone, or has no perf_event controller",
                       place->cgroup);
    return result;
}

int bs_sampler_enable(struct bs_sampler *sampler, bool enabled, struct bs_error *error)
{
    /* Reading symbols later would take CPU time from what is measured. */
    if (enabled && bs_kernel_symbolizer_prepare(sampler->options.kernel, error) < 0)
        return -1;
    bs_throttle_enable(sampler->throttle, enabled);
    return bs_rings_enable(sampler->rings, enabled, error);
}

void bs_sampler_await_exec(struct bs_sampler *sampler, pid_t tid)
{
    sampler->awaited_tid = tid;
}

int bs_sampler_filter(struct bs_sampler *sampler, int program, struct bs_error *error)
{
    return bs_rings_filter(sampler->rings, program, error);
}

void bs_sampler_redirect(struct bs_sampler *sampler, struct bs_stack_table *table)
{
    sampler->options.table = table;
}

int bs_sampler_descriptor(const struct bs_sampler *sampler)
{
    return bs_rings_descriptor(sampler->rings);
}

static void begin_stack(struct bs_sampler *sampler, const struct bs_kernel_frames *kernel)
{
    sampler->draft.depth = sampler->draft.lost = 0;
    bs_stack_table_extend(sampler->options.table, &sampler->draft, kernel->items, kernel->count);
}

static void add_row(struct bs_sampler *sampler, struct bs_row_key *key, uint64_t period)
{
    key->stack = bs_stack_table_intern_stack(sampler->options.table, &sampler->draft);
    key->state = sampler->options.state;
    bs_stack_table_add(sampler->options.table, key, &(struct bs_sums){.total = period, .count = 1});
}

static bool may_be_in_program(const struct bs_bpf_code *code, const struct bs_kernel_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        if (bs_bpf_code_contains(code, stack->addresses[i], stack->time))
            return true;
    }
    return stack->link_register && bs_bpf_code_contains(code, stack->link_register, stack->time);
}

static int take_program_sample(struct bs_sampler *sampler, const struct bs_sample *sample,
                               struct bs_error *error)
{
    struct bs_kernel_frames frames;
    if (!may_be_in_program(bs_kernel_symbolizer_bpf(sampler->options.kernel), &sample->kernel))
        return 0;
    if (bs_kernel_symbolizer_walk(sampler->options.kernel, &sample->kernel, &frames, error) < 0)
        return -1;
    /* An interrupt's work is not the work of the program that it interrupted. */
    bool in_program = false;
    for (size_t i = 0; i < frames.count; i++) {
        in_program |= frames.items[i].kind == BS_FRAME_BPF;
        if (bs_frame_is_interrupt(&frames.items[i]))
            frames.count = i + 1;
    }
    if (in_program) {
        begin_stack(sampler, &frames);
        add_row(sampler, &(struct bs_row_key){0}, sample->period);
    }
    return 0;
}

/* The idle task does real work in interrupts, and tasks outside our PID namespace have its id too. */
static bool is_idle(const struct bs_record *record, const struct bs_kernel_frames *kernel)
{
    for (size_t i = 0; record->tid == 0 && i < kernel->count; i++) {
        const char *name = kernel->items[i].name;
        if (!name)
            return true;
        if (strstr(name, "do_softirq") || !strcmp(name, "handle_softirqs") ||
            bs_frame_is_interrupt(&kernel->items[i]))
            return false;
        if (!strcmp(name, "do_idle") || !strcmp(name, "cpu_startup_entry"))
            return true;
    }
    return false;
}

static int take_thread_sample(struct bs_sampler *sampler, const struct bs_record *record,
                              const struct bs_sample *sample, struct bs_error *error)
{
    struct bs_stack_table *table = sampler->options.table;
    struct bs_kernel_frames kernel;
    struct bs_user_frames user = {0};
    if (bs_kernel_symbolizer_walk(sampler->options.kernel, &sample->kernel, &kernel, error) < 0)
        return -1;
    if (!sampler->keeps_idle && is_idle(record, &kernel))
        return 0;
    /* A thread that is being reaped has lost its id. */
    bool has_id = (int32_t)record->tid > 0 && (int32_t)record->pid > 0;
    if (has_id && sample->has_user &&
        bs_symbolizer_unwind(sampler->options.user, &sample->user, &user, error) < 0)
        return -1;
    begin_stack(sampler, &kernel);
    bs_stack_table_extend(table, &sampler->draft, user.items, user.count);

    struct bs_row_key key = {.cgroup = bs_stack_table_intern_string(
                                 table, bs_cgroup_names_find(sampler->options.cgroups, sample->cgroup))};
    if (has_id) {
        key.pid = record->pid;
        key.tid = record->tid;
        key.comm = bs_stack_table_intern_string(table, bs_comms_find(sampler->comms, record->tid));
    }
    add_row(sampler, &key, sample->period);
    return 0;
}

static int take_record(struct bs_sampler *sampler, const struct bs_record *record, struct bs_error *error)
{
    bs_throttle_take(sampler->throttle, record);
    if (sampler->awaited_tid && record->tid == sampler->awaited_tid) {
        if (record->type == PERF_RECORD_SAMPLE)
            return 0;
        if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
            sampler->awaited_tid = 0;
    }
    if (record->type != PERF_RECORD_SAMPLE) {
        if (sampler->comms)
            bs_comms_take(sampler->comms, record);
        return 0;
    }
    if (sampler->only_pids.count && (pid_t)record->pid > 0 && !is_listed(sampler, (pid_t)record->pid))
        return 0;
    struct bs_sample sample;
    bs_sample_read(record, &sampler->form, &sample);
    sampler->counts.samples++;
    sampler->sum_of_periods += sample.period;
    return sampler->comms ? take_thread_sample(sampler, record, &sample, error)
                          : take_program_sample(sampler, &sample, error);
}

static void add_lost_samples(struct bs_sampler *sampler)
{
    uint64_t more = bs_rings_lost(sampler->rings) - sampler->counts.lost;
    sampler->counts.lost += more;
    if (more && sampler->comms && sampler->counts.samples) {
        struct bs_stack_table *table = sampler->options.table;
        struct bs_row_key key = {.stack = bs_stack_table_lost_stack(table), .state = sampler->options.state};
        uint64_t total = more * (sampler->sum_of_periods / sampler->counts.samples);
        bs_stack_table_add(table, &key, &(struct bs_sums){.total = total, .count = (double)more});
    }
}

int bs_sampler_drain(struct bs_sampler *sampler, uint64_t *horizon, struct bs_error *error)
{
    *horizon = bs_rings_refresh(sampler->rings);
    /* After the refresh, so that every program in which a sample fell is known. */
    if (bs_bpf_code_drain(bs_kernel_symbolizer_bpf(sampler->options.kernel), error) < 0)
        return -1;
    bs_cgroup_names_drain(sampler->options.cgroups);
    struct bs_record record;
    while (bs_rings_next(sampler->rings, *horizon, &record)) {
        if (take_record(sampler, &record, error) < 0)
            return -1;
    }
    add_lost_samples(sampler);
    bs_throttle_prevent(sampler->throttle);
    sampler->counts.pauses = bs_throttle_pauses(sampler->throttle);
    return 0;
}

struct bs_sampler_counts bs_sampler_counts(const struct bs_sampler *sampler)
{
    return sampler->counts;
}
