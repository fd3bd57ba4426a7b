#include "core/recorder/offcpu/wall_recorder.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/recorder/memory_parts.h"
#include "core/recorder/offcpu/pacing.h"
#include "core/recorder/offcpu/stack_records.h"
#include "core/system/clock.h"
#include "core/system/wait.h"

enum {
    SEQLOCK_TIMEOUT_SECONDS = 2,
    FIRST_PAUSE_MICROSECONDS = 50,
    LONGEST_PAUSE_MICROSECONDS = 10000,
    SMALLEST_RING = 1 << 16,
    LARGEST_RING = 1 << 30,
    /* The number of records grows with the CPUs, so a machine with fewer than this gets a smaller ring. */
    FULL_RING_CPUS = 8
};

static const uint64_t SECOND = 1000000000, SHORTEST_SCANNED_WAIT = 4000000;

struct bs_wall_recorder {
    struct bs_probes *probes;
    struct bs_wall_profile profile;
    struct bs_thread_table threads;
    struct bs_stack_records_reader reader;
    struct bs_pacing pacing;
    size_t share;           /* of the ceiling on memory */
    uint64_t scanned_waits; /* the length from which every wait should have its stacks */
    uint64_t scanned_at, unread;
};

static struct bs_probes *open_probes(struct bs_probes_options probes, size_t share, struct bs_error *error)
{
    size_t cpus = MIN(sysconf(_SC_NPROCESSORS_ONLN), FULL_RING_CPUS);
    size_t room = share * BS_RING_SHARES / FULL_RING_CPUS * cpus;
    probes.settings.ring_bytes = SMALLEST_RING;
    while (probes.settings.ring_bytes * 2 <= room && probes.settings.ring_bytes < LARGEST_RING)
        probes.settings.ring_bytes *= 2;
    probes.max_saved = share * BS_SAVED_SHARES / sizeof(struct offcpu_totals) / 2;
    return bs_probes_open(&probes, error);
}

/* Scans have to find a wait that makes up much of a slow span, as far as that is affordable. */
static int open_spans(struct bs_wall_recorder *recorder, const struct bs_wall_options *options,
                      struct bs_error *error)
{
    recorder->scanned_waits = options->threshold;
    if (!options->probes.settings.spans)
        return 0;
    if (options->spans.slower)
        recorder->scanned_waits =
            MIN(options->threshold, MAX(options->spans.slower / 2, SHORTEST_SCANNED_WAIT));
    recorder->profile.spans =
        bs_span_recorder_open(&recorder->profile, &options->spans, recorder->share, error);
    return recorder->profile.spans ? 0 : -1;
}

struct bs_wall_recorder *bs_wall_recorder_open(const struct bs_wall_options *options, size_t share,
                                               struct bs_error *error)
{
    struct bs_wall_recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder) {
        bs_fail_memory(error);
        return NULL;
    }
    recorder->share = share;
    recorder->threads.profile = &recorder->profile;
    recorder->reader.threads = &recorder->threads;
    bs_blocked_causes_init(&recorder->reader.blocked, &recorder->threads);
    struct bs_wall_profile_options profile = {
        .wait_bytes = share * BS_WAITS_SHARES,
        .weight_bytes = share * BS_WEIGHTS_SHARES,
        .states = options->probes.settings.states,
        .min_wait = options->probes.settings.min_wait,
        .threshold = options->threshold,
        .has_wakers = options->probes.settings.wakers,
        .has_causes = options->probes.settings.causes,
    };
    bs_wall_profile_init(&recorder->profile, &profile);
    struct bs_probes_options probes = options->probes;
    probes.settings.timeline_slots =
        options->timeline ? bs_timeline_slots(share * BS_TIMELINE_RINGS_SHARES) : 0;
    if ((recorder->probes = open_probes(probes, share, error)) && open_spans(recorder, options, error) == 0)
        return recorder;
    bs_wall_recorder_close(recorder);
    return NULL;
}

int bs_wall_recorder_connect(struct bs_wall_recorder *recorder, struct bs_stack_table *table,
                             const struct bs_symbolizers *symbolizers, struct bs_error *error)
{
    recorder->profile.table = table;
    recorder->profile.cgroups = symbolizers->cgroups;
    recorder->reader.symbolizers = *symbolizers;
    if (bs_kernel_symbolizer_prepare(symbolizers->kernel, error) < 0)
        return -1;
    /*
     * Reading the kernel's types and symbols leaves megabytes free in the heap. Release them before the ring
     * is mapped, to keep peak memory down.
     */
    malloc_trim(0);
    return bs_probes_map_ring(recorder->probes, recorder->share * BS_BACKLOG_SHARES / 2, error);
}

void bs_wall_recorder_close(struct bs_wall_recorder *recorder)
{
    if (!recorder)
        return;
    bs_blocked_causes_clear(&recorder->reader.blocked);
    bs_probes_close(recorder->probes);
    bs_held_parts_free(&recorder->reader.parts);
    bs_thread_table_clear(&recorder->threads);
    bs_span_recorder_close(recorder->profile.spans);
    bs_wall_profile_free(&recorder->profile);
    free(recorder);
}

void bs_wall_recorder_set_timeline(struct bs_wall_recorder *recorder, struct bs_timeline_recorder *timeline)
{
    recorder->profile.timeline = timeline;
}

struct bs_probes *bs_wall_recorder_probes(const struct bs_wall_recorder *recorder)
{
    return recorder->probes;
}

void bs_wall_recorder_detach(struct bs_wall_recorder *recorder)
{
    bs_probes_detach(recorder->probes);
    bs_blocked_causes_clear(&recorder->reader.blocked);
    bs_thread_table_clear(&recorder->threads);
    bs_wall_profile_end_window(&recorder->profile);
    if (recorder->profile.spans)
        bs_span_recorder_stop(recorder->profile.spans);
}

static uint64_t processor_time(void)
{
    return (uint64_t)(bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID) * (double)SECOND);
}

static void apply_pacing(struct bs_wall_recorder *recorder)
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
    struct bs_wall_recorder *recorder = context;
    if (recorder->profile.timeline)
        bs_timeline_recorder_add_totals(recorder->profile.timeline, totals);
    return bs_thread_table_receive(&recorder->threads, totals, error);
}

/* Totals that were received are reconciled even after a failure, so that none is left for the next round. */
static int finish_round(struct bs_wall_recorder *recorder, int result, struct bs_error *error)
{
    if (result == 0)
        result =
            bs_probes_take_saved(recorder->probes, recorder->profile.in_snapshot, receive, recorder, error);
    if (result == 0)
        result = bs_record_ring_drain(bs_probes_ring(recorder->probes), bs_stack_records_read,
                                      &recorder->reader, error);
    bs_thread_table_reconcile(&recorder->threads);
    return result;
}

static int scan(struct bs_wall_recorder *recorder, uint64_t age, struct bs_error *error)
{
    recorder->scanned_at = bs_kernel_now();
    return bs_probes_scan(recorder->probes, age, bs_stack_records_read, &recorder->reader, error);
}

/* A hypervisor can take a CPU away in the middle of a switch, and the seqlock stays held until it is back. */
static int read_live_totals(struct bs_wall_recorder *recorder, struct bs_error *error)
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

int bs_wall_recorder_snapshot(struct bs_wall_recorder *recorder, bool last, struct bs_error *error)
{
    bs_thread_table_end_snapshot(&recorder->threads);
    if (bs_symbolizers_drain(&recorder->reader.symbolizers, error) < 0 || scan(recorder, 0, error) < 0)
        return -1;

    volatile struct offcpu_controls *controls = bs_probes_controls(recorder->probes);
    volatile struct offcpu_report *report = bs_probes_report(recorder->probes);
    controls->snapshot_at = bs_kernel_now();
    __atomic_store_n(&controls->frozen, last, __ATOMIC_RELEASE);
    bs_wall_profile_begin_snapshot(&recorder->profile, controls->snapshot_at);
    recorder->profile.is_last_snapshot = last;
    uint64_t unsaved[OFFCPU_STATES];
    for (size_t state = 0; state < OFFCPU_STATES; state++)
        unsaved[state] = report->unsaved[state];
    int result = read_live_totals(recorder, error);
    if (result == 0)
        result = bs_blocked_causes_snapshot(&recorder->reader.blocked, recorder->probes, error);
    if (finish_round(recorder, result, error) < 0)
        return -1;
    bs_thread_table_reconcile_lost(&recorder->threads, unsaved, report->lost_threads);
    return 0;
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
int bs_wall_recorder_attach(struct bs_wall_recorder *recorder, pid_t held, struct bs_error *error)
{
    volatile struct offcpu_controls *controls = bs_probes_controls(recorder->probes);
    bs_thread_table_end_snapshot(&recorder->threads);
    controls->held_pid = held;
    controls->sample_interval = 0;
    if (bs_record_ring_drain(bs_probes_ring(recorder->probes), discard, NULL, error) < 0 ||
        bs_symbolizers_drain(&recorder->reader.symbolizers, error) < 0 ||
        bs_probes_attach(recorder->probes, error) < 0 || scan(recorder, 0, error) < 0)
        return -1;
    bs_pacing_start(&recorder->pacing, recorder->scanned_waits, bs_kernel_now());
    apply_pacing(recorder);
    return scan(recorder, 0, error);
}

void bs_wall_recorder_open_window(struct bs_wall_recorder *recorder, uint64_t now)
{
    bs_probes_controls(recorder->probes)->started_at = now;
}

static int scan_if_due(struct bs_wall_recorder *recorder, uint64_t now, struct bs_error *error)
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

int bs_wall_recorder_poll(struct bs_wall_recorder *recorder, uint64_t *due, struct bs_error *error)
{
    bs_thread_table_end_snapshot(&recorder->threads);
    uint64_t now = bs_kernel_now(), before = processor_time(), records = recorder->reader.count;
    if (bs_record_ring_is_behind(bs_probes_ring(recorder->probes))) {
        bs_pacing_backlog(&recorder->pacing, now);
        apply_pacing(recorder);
    }
    if (finish_round(recorder, bs_symbolizers_drain(&recorder->reader.symbolizers, error), error) < 0)
        return -1;
    bs_pacing_drained(&recorder->pacing, recorder->reader.count - records, processor_time() - before, now);
    if (scan_if_due(recorder, now, error) < 0 ||
        bs_other_ends_search(&recorder->reader.blocked.ends, recorder->probes, false, error) < 0)
        return -1;
    apply_pacing(recorder);

    /* Only a snapshot shows which threads' totals were lost, and so frees what is kept for them. */
    bool has_new_lost_threads =
        bs_probes_report(recorder->probes)->lost_threads != recorder->threads.lost_threads;
    if (has_new_lost_threads && now - recorder->profile.snapshot_at > SECOND &&
        bs_wall_recorder_snapshot(recorder, false, error) < 0)
        return -1;
    *due = MIN(*due, recorder->scanned_at + recorder->pacing.scan_period);
    return 0;
}

const struct bs_wall_profile *bs_wall_recorder_profile(const struct bs_wall_recorder *recorder)
{
    return &recorder->profile;
}

void bs_wall_recorder_carry_over(struct bs_wall_recorder *recorder, uint64_t since,
                                 struct bs_table_copy *copy)
{
    bs_blocked_causes_renew(&recorder->reader.blocked);
    bs_thread_table_carry_over(&recorder->threads, since, copy);
    if (recorder->profile.spans)
        bs_span_recorder_carry_over(recorder->profile.spans, copy);
}

void bs_wall_recorder_count(const struct bs_wall_recorder *recorder, uint64_t counts[BS_RECORDER_COUNTS])
{
    volatile struct offcpu_report *report = bs_probes_report(recorder->probes);
    counts[BS_COUNT_RING] = report->lost_records;
    counts[BS_COUNT_STACKS] = recorder->profile.stacks_missed;
    counts[BS_COUNT_UNREADABLE] = recorder->profile.stacks_unreadable;
    counts[BS_COUNT_THREADS] = report->lost_threads;
    counts[BS_COUNT_UNTRACKED] = report->untracked;
    counts[BS_COUNT_UNREAD] = recorder->unread;
    counts[BS_COUNT_SWITCHES] = report->lost_switches;
    counts[BS_COUNT_LABELS] = report->lost_labels + bs_probes_skipped_names(recorder->probes);
    counts[BS_COUNT_WAITS] = recorder->profile.waits_dropped;
}
