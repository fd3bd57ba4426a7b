#include "core/recorder/offcpu/recorder.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/recorder/offcpu/pacing.h"
#include "core/recorder/offcpu/stack_records.h"
#include "core/recorder/sampler.h"
#include "core/system/clock.h"
#include "core/system/wait.h"

/* The parts of the ceiling on memory, as divisors. */
enum {
    TABLE_PART = 3,
    SAMPLES_PART = 5,
    SAVED_PART = 4,
    WAITS_PART = 16,
    WEIGHTS_PART = 16,
    RING_PART = 16
};
enum {
    SEQLOCK_TIMEOUT_SECONDS = 2,
    FIRST_PAUSE_MICROSECONDS = 50,
    LONGEST_PAUSE_MICROSECONDS = 10000,
    SMALLEST_RING = 1 << 16,
    LARGEST_RING = 1 << 30,
    /* The number of records grows with the CPUs, so a machine with fewer than this gets a smaller ring. */
    FULL_RING_CPUS = 8
};

static const uint64_t SECOND = 1000000000;

struct bs_recorder {
    struct bs_probes *probes;
    struct bs_wall_profile profile;
    struct bs_thread_table threads;
    struct bs_stack_records_reader reader;
    struct bs_pacing pacing;
    struct bs_sampler *sampler; /* may be NULL */
    struct bs_stack_table *samples;
    size_t sample_bytes;
    bool running;
    uint64_t scanned_at, unread;
};

static int open_probes(struct bs_recorder *recorder, const struct bs_recorder_options *options,
                       struct bs_error *error)
{
    struct bs_probes_options probes = options->probes;
    size_t cpus = MIN(sysconf(_SC_NPROCESSORS_ONLN), FULL_RING_CPUS);
    size_t room = options->memory / RING_PART / FULL_RING_CPUS * cpus;
    probes.settings.ring_bytes = SMALLEST_RING;
    while (probes.settings.ring_bytes * 2 <= room && probes.settings.ring_bytes < LARGEST_RING)
        probes.settings.ring_bytes *= 2;
    probes.max_saved = options->memory / SAVED_PART / sizeof(struct offcpu_totals) / 2;
    recorder->probes = bs_probes_open(&probes, error);
    return recorder->probes ? 0 : -1;
}

static int open_symbolizers(struct bs_stack_records_reader *reader, const struct bs_recorder_options *options,
                            struct bs_error *error)
{
    if (!(reader->kernel_symbolizer = bs_kernel_symbolizer_open(error)) ||
        bs_kernel_symbolizer_prepare(reader->kernel_symbolizer, error) < 0 ||
        !(reader->symbolizer =
              bs_symbolizer_open(&(struct bs_symbolizer_options){.symfs = options->symfs}, error)))
        return -1;
    for (size_t i = 0; i < options->followed_count; i++)
        if (bs_symbolizer_follow(reader->symbolizer, options->followed[i], error) < 0)
            return -1;
    return 0;
}

static int open_sampler(struct bs_recorder *recorder, const struct bs_recorder_options *options,
                        struct bs_error *error)
{
    recorder->sample_bytes = options->memory / SAMPLES_PART;
    if (!(recorder->samples = bs_stack_table_open(recorder->sample_bytes, error)))
        return -1;
    struct bs_sampler_options sampler = {
        .table = recorder->samples,
        .kernel = recorder->reader.kernel_symbolizer,
        .user = recorder->reader.symbolizer,
        .frequency = options->frequency,
        .cgroups = recorder->profile.cgroups,
        .state = OFFCPU_RUNNING,
    };
    return !options->frequency || (recorder->sampler = bs_sampler_open(&sampler, error)) ? 0 : -1;
}

struct bs_recorder *bs_recorder_open(const struct bs_recorder_options *options, struct bs_error *error)
{
    struct bs_recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder) {
        bs_fail_memory(error);
        return NULL;
    }
    recorder->threads.profile = &recorder->profile;
    recorder->reader.threads = &recorder->threads;
    struct bs_wall_profile_options profile = {
        .table_bytes = options->memory / TABLE_PART,
        .wait_bytes = options->memory / WAITS_PART,
        .weight_bytes = options->memory / WEIGHTS_PART,
        .states = options->probes.settings.states,
        .min_wait = options->probes.settings.min_wait,
        .threshold = options->threshold,
        .cgroup_mount = options->cgroup_mount,
    };
    if (bs_kernel_clock_prepare(error) == 0 && open_probes(recorder, options, error) == 0 &&
        bs_wall_profile_open(&recorder->profile, &profile, error) == 0 &&
        open_symbolizers(&recorder->reader, options, error) == 0 &&
        open_sampler(recorder, options, error) == 0) {
        /*
         * Reading the kernel's types and symbols leaves megabytes free in the heap. Release them before the
         * ring is mapped, to keep peak memory down.
         */
        malloc_trim(0);
        if (bs_probes_map_ring(recorder->probes, options->memory / 8, error) == 0)
            return recorder;
    }
    bs_recorder_close(recorder);
    return NULL;
}

void bs_recorder_close(struct bs_recorder *recorder)
{
    if (!recorder)
        return;
    bs_sampler_close(recorder->sampler);
    bs_stack_table_close(recorder->samples);
    bs_probes_close(recorder->probes);
    bs_thread_table_clear(&recorder->threads);
    bs_wall_profile_close(&recorder->profile);
    bs_symbolizer_close(recorder->reader.symbolizer);
    bs_kernel_symbolizer_close(recorder->reader.kernel_symbolizer);
    free(recorder);
}

int bs_recorder_sample(struct bs_recorder *recorder, const struct perf_event_attr *event, const char *name,
                       int cpu, struct bs_error *error)
{
    if (!recorder->sampler)
        return bs_fail(error, BS_UNSUPPORTED, "this recording takes no on-CPU samples");
    return bs_sampler_add(recorder->sampler, event, name, &(struct bs_sampler_place){.tid = -1, .cpu = cpu},
                          error);
}

static int enable_sampler(struct bs_recorder *recorder, bool enabled, struct bs_error *error)
{
    if (!recorder->sampler)
        return 0;
    if (enabled && bs_sampler_filter(recorder->sampler, bs_probes_sample_filter(recorder->probes), error) < 0)
        return -1;
    return bs_sampler_enable(recorder->sampler, enabled, error);
}

static int drain_samples(struct bs_recorder *recorder, struct bs_error *error)
{
    uint64_t horizon;
    return recorder->sampler ? bs_sampler_drain(recorder->sampler, &horizon, error) : 0;
}

/* Removes all overhead from the machine. A failure here does not affect the result. */
static void detach(struct bs_recorder *recorder)
{
    struct bs_error ignored;
    bs_probes_detach(recorder->probes);
    enable_sampler(recorder, false, &ignored);
    bs_symbolizer_enable(recorder->reader.symbolizer, false, &ignored);
    bs_thread_table_clear(&recorder->threads);
}

static uint64_t processor_time(void)
{
    return (uint64_t)(bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID) * (double)SECOND);
}

static void apply_pacing(struct bs_recorder *recorder)
{
    volatile struct offcpu_controls *controls = bs_probes_controls(recorder->probes);
    if (controls->sample_interval != recorder->pacing.sample_interval ||
        controls->long_wait != recorder->pacing.long_wait) {
        controls->sample_interval = recorder->pacing.sample_interval;
        controls->long_wait = recorder->pacing.long_wait;
    }
}

static int receive(void *context, const struct offcpu_totals *totals, struct bs_error *error)
{
    struct bs_recorder *recorder = context;
    return bs_thread_table_receive(&recorder->threads, totals, error);
}

static int drain_symbolizers(struct bs_recorder *recorder, struct bs_error *error)
{
    bs_cgroup_names_drain(recorder->profile.cgroups);
    if (bs_symbolizer_drain(recorder->reader.symbolizer, error) < 0)
        return -1;
    return bs_bpf_code_drain(bs_kernel_symbolizer_bpf(recorder->reader.kernel_symbolizer), error);
}

/* Totals that were received are reconciled even after a failure, so that none is left for the next round. */
static int finish_round(struct bs_recorder *recorder, int result, struct bs_error *error)
{
    if (result == 0)
        result =
            bs_probes_take_saved(recorder->probes, recorder->profile.in_snapshot, receive, recorder, error);
    if (result == 0)
        result = bs_record_ring_drain(bs_probes_ring(recorder->probes), bs_stack_records_read, &recorder->reader, error);
    bs_thread_table_reconcile(&recorder->threads);
    return result;
}

static int scan(struct bs_recorder *recorder, uint64_t age, struct bs_error *error)
{
    recorder->scanned_at = bs_kernel_now();
    return bs_probes_scan(recorder->probes, age, bs_stack_records_read, &recorder->reader, error);
}

/* A hypervisor can take a CPU away in the middle of a switch, and the seqlock stays held until it is back. */
static int read_live_totals(struct bs_recorder *recorder, struct bs_error *error)
{
    uint64_t deadline = bs_kernel_now() + SEQLOCK_TIMEOUT_SECONDS * SECOND;
    for (useconds_t pause = FIRST_PAUSE_MICROSECONDS;; pause = MIN(pause * 2, LONGEST_PAUSE_MICROSECONDS)) {
        recorder->threads.inconsistent = 0;
        if (bs_probes_read_live(recorder->probes, receive, recorder, error) < 0)
            return -1;
        if (!recorder->threads.inconsistent || bs_kernel_now() >= deadline)
            break;
        usleep(pause);
    }
    recorder->unread += recorder->threads.inconsistent;
    return 0;
}

static int take_snapshot(struct bs_recorder *recorder, bool last, struct bs_error *error)
{
    bs_thread_table_end_snapshot(&recorder->threads);
    if (drain_symbolizers(recorder, error) < 0 || scan(recorder, 0, error) < 0)
        return -1;

    volatile struct offcpu_controls *controls = bs_probes_controls(recorder->probes);
    volatile struct offcpu_report *report = bs_probes_report(recorder->probes);
    controls->snapshot_at = bs_kernel_now();
    __atomic_store_n(&controls->frozen, last, __ATOMIC_RELEASE);
    bs_wall_profile_begin_snapshot(&recorder->profile, controls->snapshot_at);
    uint64_t unsaved[OFFCPU_STATES];
    for (size_t state = 0; state < OFFCPU_STATES; state++)
        unsaved[state] = report->unsaved[state];
    if (finish_round(recorder, read_live_totals(recorder, error), error) < 0)
        return -1;
    bs_thread_table_reconcile_lost(&recorder->threads, unsaved, report->lost_threads);
    return drain_samples(recorder, error);
}

int bs_recorder_snapshot(struct bs_recorder *recorder, struct bs_error *error)
{
    return recorder->running ? take_snapshot(recorder, false, error) : 0;
}

static int discard(void *context, const struct offcpu_record *record, struct bs_error *error)
{
    (void)context, (void)record, (void)error;
    return 0;
}

/*
 * The stacks of threads that are already asleep are symbolized before the window opens. The first scan has to
 * read their binaries, so sampling begins after it. The second finds the waits that began meanwhile.
 */
static int prepare_window(struct bs_recorder *recorder, struct bs_error *error)
{
    bs_probes_controls(recorder->probes)->sample_interval = 0;
    if (bs_symbolizer_enable(recorder->reader.symbolizer, true, error) < 0 ||
        bs_record_ring_drain(bs_probes_ring(recorder->probes), discard, NULL, error) < 0 ||
        drain_symbolizers(recorder, error) < 0 || bs_probes_attach(recorder->probes, error) < 0 ||
        scan(recorder, 0, error) < 0)
        return -1;
    bs_pacing_start(&recorder->pacing, recorder->profile.threshold, bs_kernel_now());
    apply_pacing(recorder);
    return scan(recorder, 0, error) < 0 ? -1 : enable_sampler(recorder, true, error);
}

int bs_recorder_start(struct bs_recorder *recorder, pid_t held, struct bs_error *error)
{
    if (recorder->running)
        return 0;
    volatile struct offcpu_controls *controls = bs_probes_controls(recorder->probes);
    bs_thread_table_end_snapshot(&recorder->threads);
    controls->held_pid = held;
    if (prepare_window(recorder, error) < 0) {
        detach(recorder);
        return -1;
    }
    controls->started_at = bs_kernel_now();
    recorder->running = true;
    return 0;
}

int bs_recorder_stop(struct bs_recorder *recorder, struct bs_error *error)
{
    if (!recorder->running)
        return 0;
    int result = take_snapshot(recorder, true, error);
    recorder->running = false;
    detach(recorder);
    bs_wall_profile_end_window(&recorder->profile);
    return result;
}

static int scan_if_due(struct bs_recorder *recorder, uint64_t now, struct bs_error *error)
{
    if (now - recorder->scanned_at < recorder->pacing.scan_period)
        return 0;
    recorder->scanned_at = now;
    volatile struct offcpu_report *report = bs_probes_report(recorder->probes);
    if (!report->stackless && !report->relabelled)
        return 0;
    uint64_t before = processor_time();
    int result = scan(recorder, recorder->pacing.scan_period, error);
    bs_pacing_scanned(&recorder->pacing, processor_time() - before);
    return result;
}

int bs_recorder_poll(struct bs_recorder *recorder, uint64_t *delay, struct bs_error *error)
{
    *delay = SECOND;
    if (!recorder->running)
        return 0;
    bs_thread_table_end_snapshot(&recorder->threads);
    uint64_t now = bs_kernel_now(), before = processor_time(), records = recorder->reader.count;
    bs_record_ring_collect(bs_probes_ring(recorder->probes));
    if (bs_record_ring_is_behind(bs_probes_ring(recorder->probes))) {
        bs_pacing_backlog(&recorder->pacing, now);
        apply_pacing(recorder);
    }
    if (finish_round(recorder, drain_symbolizers(recorder, error), error) < 0)
        return -1;
    bs_pacing_drained(&recorder->pacing, recorder->reader.count - records, processor_time() - before, now);
    if (scan_if_due(recorder, now, error) < 0 || drain_samples(recorder, error) < 0)
        return -1;
    apply_pacing(recorder);

    uint64_t past = now > SECOND ? now - SECOND : 0;
    bs_symbolizer_forget(recorder->reader.symbolizer, past);
    bs_bpf_code_forget(bs_kernel_symbolizer_bpf(recorder->reader.kernel_symbolizer), past);

    /* Only a snapshot shows which threads' totals were lost, and so frees what is kept for them. */
    bool has_new_lost_threads =
        bs_probes_report(recorder->probes)->lost_threads != recorder->threads.lost_threads;
    if (has_new_lost_threads && now - recorder->profile.snapshot_at > SECOND &&
        take_snapshot(recorder, false, error) < 0)
        return -1;
    uint64_t due = recorder->scanned_at + recorder->pacing.scan_period;
    now = bs_kernel_now();
    *delay = due > now ? due - now : 0;
    return 0;
}

size_t bs_recorder_descriptors(const struct bs_recorder *recorder, int descriptors[BS_RECORDER_DESCRIPTORS])
{
    descriptors[0] = bs_record_ring_descriptor(bs_probes_ring(recorder->probes));
    descriptors[1] = bs_symbolizer_descriptor(recorder->reader.symbolizer);
    descriptors[2] = bs_bpf_code_descriptor(bs_kernel_symbolizer_bpf(recorder->reader.kernel_symbolizer));
    if (!recorder->sampler)
        return BS_RECORDER_DESCRIPTORS - 1;
    descriptors[3] = bs_sampler_descriptor(recorder->sampler);
    return BS_RECORDER_DESCRIPTORS;
}

struct bs_stack_table *bs_recorder_samples(const struct bs_recorder *recorder)
{
    return recorder->samples;
}

const struct bs_wall_profile *bs_recorder_profile(const struct bs_recorder *recorder)
{
    return &recorder->profile;
}

int bs_recorder_reset(struct bs_recorder *recorder, struct bs_error *error)
{
    struct bs_stack_table *samples = bs_stack_table_open(recorder->sample_bytes, error);
    if (!samples)
        return -1;
    if (recorder->sampler)
        bs_sampler_redirect(recorder->sampler, samples);
    bs_stack_table_close(recorder->samples);
    recorder->samples = samples;
    return bs_thread_table_reset(&recorder->threads, error);
}

uint64_t bs_recorder_started_at(const struct bs_recorder *recorder)
{
    return bs_probes_controls(recorder->probes)->started_at;
}

struct bs_recorder_losses bs_recorder_losses(const struct bs_recorder *recorder)
{
    volatile struct offcpu_report *report = bs_probes_report(recorder->probes);
    return (struct bs_recorder_losses){
        .records = report->lost_records,
        .stacks = recorder->profile.stacks_missed,
        .threads = report->lost_threads,
        .untracked = report->untracked,
        .unread = recorder->unread,
        .switches = report->lost_switches,
        .labels = report->lost_labels,
        .waits = recorder->profile.waits_dropped,
        .mappings = bs_symbolizer_lost(recorder->reader.symbolizer),
        .samples = recorder->sampler ? bs_sampler_counts(recorder->sampler).lost : 0,
        .table_full = recorder->profile.weights_full || bs_stack_table_overflowed(recorder->samples) ||
                      bs_stack_table_overflowed(recorder->profile.table),
        .kernel_hidden = bs_kernel_symbolizer_hidden(recorder->reader.kernel_symbolizer),
    };
}
