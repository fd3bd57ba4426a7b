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
    FILED_PART = 4,
    WAITS_PART = 16,
    WEIGHTS_PART = 16,
    RING_PART = 16
};
enum {
    AUDIT_PATIENCE_SECONDS = 2,
    FIRST_PAUSE_MICROSECONDS = 50,
    LONGEST_PAUSE_MICROSECONDS = 10000,
    SMALLEST_RING = 1 << 16,
    LARGEST_RING = 1 << 30,
    /* Records come in step with CPUs, so a machine with fewer than this takes only some of the ring's part.
     */
    FULL_RING_CPUS = 8
};

static const uint64_t SECOND = 1000000000;

struct bs_offcpu {
    struct bs_probes *probes;
    struct bs_sheet sheet;
    struct bs_ledger ledger;
    struct bs_record_reader reader;
    struct bs_pacing pacing;
    struct bs_sampler *sampler; /* may be NULL */
    struct bs_stack_table *samples;
    size_t sample_bytes;
    bool running;
    uint64_t scanned_at, unread;
};

static int open_probes(struct bs_offcpu *recorder, const struct bs_offcpu_options *options,
                       struct bs_error *error)
{
    struct bs_probes_options probes = options->probes;
    size_t cpus = MIN(sysconf(_SC_NPROCESSORS_ONLN), FULL_RING_CPUS);
    size_t room = options->memory / RING_PART / FULL_RING_CPUS * cpus;
    probes.settings.ring_bytes = SMALLEST_RING;
    while (probes.settings.ring_bytes * 2 <= room && probes.settings.ring_bytes < LARGEST_RING)
        probes.settings.ring_bytes *= 2;
    probes.filed_threads = options->memory / FILED_PART / sizeof(struct offcpu_books) / 2;
    recorder->probes = bs_probes_open(&probes, error);
    return recorder->probes ? 0 : -1;
}

static int open_names(struct bs_record_reader *reader, const struct bs_offcpu_options *options,
                      struct bs_error *error)
{
    if (!(reader->kernel_names = bs_kernel_symbolizer_open(error)) ||
        bs_kernel_symbolizer_prepare(reader->kernel_names, error) < 0 ||
        !(reader->names =
              bs_symbolizer_open(&(struct bs_symbolizer_options){.symfs = options->symfs}, error)))
        return -1;
    for (size_t i = 0; i < options->followed_count; i++)
        if (bs_symbolizer_follow(reader->names, options->followed[i], error) < 0)
            return -1;
    return 0;
}

static int open_sampler(struct bs_offcpu *recorder, const struct bs_offcpu_options *options,
                        struct bs_error *error)
{
    recorder->sample_bytes = options->memory / SAMPLES_PART;
    if (!(recorder->samples = bs_stack_table_open(recorder->sample_bytes, error)))
        return -1;
    struct bs_sampler_options sampler = {
        .table = recorder->samples,
        .kernel = recorder->reader.kernel_names,
        .user = recorder->reader.names,
        .frequency = options->frequency,
        .cgroups = recorder->sheet.cgroups,
        .state = OFFCPU_RUNNING,
    };
    return !options->frequency || (recorder->sampler = bs_sampler_open(&sampler, error)) ? 0 : -1;
}

struct bs_offcpu *bs_offcpu_open(const struct bs_offcpu_options *options, struct bs_error *error)
{
    struct bs_offcpu *recorder = calloc(1, sizeof(*recorder));
    if (!recorder) {
        bs_fail_memory(error);
        return NULL;
    }
    recorder->ledger.sheet = &recorder->sheet;
    recorder->reader.ledger = &recorder->ledger;
    struct bs_sheet_options sheet = {
        .table_bytes = options->memory / TABLE_PART,
        .wait_bytes = options->memory / WAITS_PART,
        .weight_bytes = options->memory / WEIGHTS_PART,
        .states = options->probes.settings.states,
        .min_wait = options->probes.settings.min_wait,
        .threshold = options->threshold,
        .cgroup_mount = options->cgroup_mount,
    };
    if (bs_kernel_clock_prepare(error) == 0 && open_probes(recorder, options, error) == 0 &&
        bs_sheet_open(&recorder->sheet, &sheet, error) == 0 &&
        open_names(&recorder->reader, options, error) == 0 && open_sampler(recorder, options, error) == 0) {
        /* The kernel's types and symbols leave megabytes of holes in the heap, which the ring would add to.
         */
        malloc_trim(0);
        if (bs_probes_map_ring(recorder->probes, error) == 0)
            return recorder;
    }
    bs_offcpu_close(recorder);
    return NULL;
}

void bs_offcpu_close(struct bs_offcpu *recorder)
{
    if (!recorder)
        return;
    bs_sampler_close(recorder->sampler);
    bs_stack_table_close(recorder->samples);
    bs_probes_close(recorder->probes);
    bs_ledger_clear(&recorder->ledger);
    bs_sheet_close(&recorder->sheet);
    bs_symbolizer_close(recorder->reader.names);
    bs_kernel_symbolizer_close(recorder->reader.kernel_names);
    free(recorder);
}

int bs_offcpu_sample(struct bs_offcpu *recorder, const struct perf_event_attr *event, const char *name,
                     int cpu, struct bs_error *error)
{
    if (!recorder->sampler)
        return bs_fail(error, BS_UNSUPPORTED, "this recording takes no on-CPU samples");
    return bs_sampler_add(recorder->sampler, event, name, &(struct bs_sampler_place){.tid = -1, .cpu = cpu},
                          error);
}

static int enable_sampler(struct bs_offcpu *recorder, bool enabled, struct bs_error *error)
{
    if (!recorder->sampler)
        return 0;
    if (enabled && bs_sampler_filter(recorder->sampler, bs_probes_sample_filter(recorder->probes), error) < 0)
        return -1;
    return bs_sampler_enable(recorder->sampler, enabled, error);
}

static int drain_samples(struct bs_offcpu *recorder, struct bs_error *error)
{
    uint64_t horizon;
    return recorder->sampler ? bs_sampler_drain(recorder->sampler, &horizon, error) : 0;
}

/* From here on the machine pays nothing. It cannot fail in a way that matters to the result. */
static void detach(struct bs_offcpu *recorder)
{
    struct bs_error ignored;
    bs_probes_detach(recorder->probes);
    enable_sampler(recorder, false, &ignored);
    bs_symbolizer_enable(recorder->reader.names, false, &ignored);
    bs_ledger_clear(&recorder->ledger);
}

static uint64_t processor_time(void)
{
    return (uint64_t)(bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID) * (double)SECOND);
}

static void apply_pacing(struct bs_offcpu *recorder)
{
    volatile struct offcpu_controls *controls = bs_probes_controls(recorder->probes);
    if (controls->pace != recorder->pacing.pace || controls->long_wait != recorder->pacing.long_wait) {
        controls->pace = recorder->pacing.pace;
        controls->long_wait = recorder->pacing.long_wait;
    }
}

static int receive(void *context, const struct offcpu_books *books, struct bs_error *error)
{
    struct bs_offcpu *recorder = context;
    return bs_ledger_receive(&recorder->ledger, books, error);
}

static int drain_names(struct bs_offcpu *recorder, struct bs_error *error)
{
    bs_cgroup_names_drain(recorder->sheet.cgroups);
    if (bs_symbolizer_drain(recorder->reader.names, error) < 0)
        return -1;
    return bs_bpf_code_drain(bs_kernel_symbolizer_bpf(recorder->reader.kernel_names), error);
}

/* Books that were received are settled even after a failure, so that none is left for another round. */
static int finish_round(struct bs_offcpu *recorder, int result, struct bs_error *error)
{
    if (result == 0)
        result = bs_probes_take_filed(recorder->probes, recorder->sheet.cutting, receive, recorder, error);
    if (result == 0)
        result = bs_probes_drain(recorder->probes, bs_read_record, &recorder->reader, error);
    bs_ledger_settle(&recorder->ledger);
    return result;
}

static int scan(struct bs_offcpu *recorder, uint64_t age, struct bs_error *error)
{
    recorder->scanned_at = bs_kernel_now();
    return bs_probes_scan(recorder->probes, age, bs_read_record, &recorder->reader, error);
}

/* A hypervisor can take a CPU away in the middle of a switch, and the books stay torn until it is back. */
static int audit(struct bs_offcpu *recorder, struct bs_error *error)
{
    uint64_t deadline = bs_kernel_now() + AUDIT_PATIENCE_SECONDS * SECOND;
    for (useconds_t pause = FIRST_PAUSE_MICROSECONDS;; pause = MIN(pause * 2, LONGEST_PAUSE_MICROSECONDS)) {
        recorder->ledger.torn = 0;
        if (bs_probes_audit(recorder->probes, receive, recorder, error) < 0)
            return -1;
        if (!recorder->ledger.torn || bs_kernel_now() >= deadline)
            break;
        usleep(pause);
    }
    recorder->unread += recorder->ledger.torn;
    return 0;
}

static int cut(struct bs_offcpu *recorder, bool last, struct bs_error *error)
{
    bs_ledger_resume(&recorder->ledger);
    if (drain_names(recorder, error) < 0 || scan(recorder, 0, error) < 0)
        return -1;

    volatile struct offcpu_controls *controls = bs_probes_controls(recorder->probes);
    volatile struct offcpu_report *report = bs_probes_report(recorder->probes);
    controls->cut_at = bs_kernel_now();
    __atomic_store_n(&controls->frozen, last, __ATOMIC_RELEASE);
    bs_sheet_cut(&recorder->sheet, controls->cut_at);
    uint64_t unfiled[OFFCPU_STATES];
    for (size_t state = 0; state < OFFCPU_STATES; state++)
        unfiled[state] = report->unfiled[state];
    if (finish_round(recorder, audit(recorder, error), error) < 0)
        return -1;
    bs_ledger_write_off(&recorder->ledger, unfiled, report->lost_threads);
    return drain_samples(recorder, error);
}

int bs_offcpu_cut(struct bs_offcpu *recorder, struct bs_error *error)
{
    return recorder->running ? cut(recorder, false, error) : 0;
}

static int discard(void *context, const struct offcpu_record *record, struct bs_error *error)
{
    (void)context, (void)record, (void)error;
    return 0;
}

/*
 * Threads that are asleep already are named before the window opens, however many there are. The first scan
 * reads their binaries, so sampling begins after it, and the second finds the waits that began meanwhile.
 */
static int prepare_window(struct bs_offcpu *recorder, struct bs_error *error)
{
    bs_probes_controls(recorder->probes)->pace = 0;
    if (bs_symbolizer_enable(recorder->reader.names, true, error) < 0 ||
        bs_probes_drain(recorder->probes, discard, NULL, error) < 0 || drain_names(recorder, error) < 0 ||
        bs_probes_attach(recorder->probes, error) < 0 || scan(recorder, 0, error) < 0)
        return -1;
    bs_pacing_start(&recorder->pacing, recorder->sheet.threshold, bs_kernel_now());
    apply_pacing(recorder);
    return scan(recorder, 0, error) < 0 ? -1 : enable_sampler(recorder, true, error);
}

int bs_offcpu_start(struct bs_offcpu *recorder, pid_t held, struct bs_error *error)
{
    if (recorder->running)
        return 0;
    volatile struct offcpu_controls *controls = bs_probes_controls(recorder->probes);
    bs_ledger_resume(&recorder->ledger);
    controls->held_pid = held;
    if (prepare_window(recorder, error) < 0) {
        detach(recorder);
        return -1;
    }
    controls->started_at = bs_kernel_now();
    recorder->running = true;
    return 0;
}

int bs_offcpu_stop(struct bs_offcpu *recorder, struct bs_error *error)
{
    if (!recorder->running)
        return 0;
    int result = cut(recorder, true, error);
    recorder->running = false;
    detach(recorder);
    bs_sheet_end_window(&recorder->sheet);
    return result;
}

static int scan_if_due(struct bs_offcpu *recorder, uint64_t now, struct bs_error *error)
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

int bs_offcpu_tend(struct bs_offcpu *recorder, uint64_t *delay, struct bs_error *error)
{
    *delay = SECOND;
    if (!recorder->running)
        return 0;
    bs_ledger_resume(&recorder->ledger);
    uint64_t now = bs_kernel_now(), before = processor_time(), records = recorder->reader.count;
    if (bs_probes_crowded(recorder->probes)) {
        bs_pacing_crowded(&recorder->pacing, now);
        apply_pacing(recorder);
    }
    if (finish_round(recorder, drain_names(recorder, error), error) < 0)
        return -1;
    bs_pacing_drained(&recorder->pacing, recorder->reader.count - records, processor_time() - before, now);
    if (scan_if_due(recorder, now, error) < 0 || drain_samples(recorder, error) < 0)
        return -1;
    apply_pacing(recorder);

    uint64_t past = now > SECOND ? now - SECOND : 0;
    bs_symbolizer_forget(recorder->reader.names, past);
    bs_bpf_code_forget(bs_kernel_symbolizer_bpf(recorder->reader.kernel_names), past);

    /* Only a cut finds out which threads were written off, and so frees what is kept for them. */
    bool unaccounted = bs_probes_report(recorder->probes)->lost_threads != recorder->ledger.written_off;
    if (unaccounted && now - recorder->sheet.cut > SECOND && cut(recorder, false, error) < 0)
        return -1;
    uint64_t due = recorder->scanned_at + recorder->pacing.scan_period;
    now = bs_kernel_now();
    *delay = due > now ? due - now : 0;
    return 0;
}

size_t bs_offcpu_descriptors(const struct bs_offcpu *recorder, int descriptors[BS_OFFCPU_DESCRIPTORS])
{
    descriptors[0] = bs_probes_descriptor(recorder->probes);
    descriptors[1] = bs_symbolizer_descriptor(recorder->reader.names);
    descriptors[2] = bs_bpf_code_descriptor(bs_kernel_symbolizer_bpf(recorder->reader.kernel_names));
    if (!recorder->sampler)
        return BS_OFFCPU_DESCRIPTORS - 1;
    descriptors[3] = bs_sampler_descriptor(recorder->sampler);
    return BS_OFFCPU_DESCRIPTORS;
}

struct bs_stack_table *bs_offcpu_samples(const struct bs_offcpu *recorder)
{
    return recorder->samples;
}

const struct bs_sheet *bs_offcpu_sheet(const struct bs_offcpu *recorder)
{
    return &recorder->sheet;
}

int bs_offcpu_renew(struct bs_offcpu *recorder, struct bs_error *error)
{
    struct bs_stack_table *samples = bs_stack_table_open(recorder->sample_bytes, error);
    if (!samples)
        return -1;
    if (recorder->sampler)
        bs_sampler_redirect(recorder->sampler, samples);
    bs_stack_table_close(recorder->samples);
    recorder->samples = samples;
    return bs_ledger_renew(&recorder->ledger, error);
}

uint64_t bs_offcpu_started_at(const struct bs_offcpu *recorder)
{
    return bs_probes_controls(recorder->probes)->started_at;
}

struct bs_offcpu_losses bs_offcpu_losses(const struct bs_offcpu *recorder)
{
    volatile struct offcpu_report *report = bs_probes_report(recorder->probes);
    return (struct bs_offcpu_losses){
        .records = report->lost_records,
        .stacks = recorder->sheet.stacks_missed,
        .threads = report->lost_threads,
        .untracked = report->untracked,
        .unread = recorder->unread,
        .switches = report->lost_switches,
        .labels = report->lost_labels,
        .waits = recorder->sheet.waits_dropped,
        .mappings = bs_symbolizer_lost(recorder->reader.names),
        .samples = recorder->sampler ? bs_sampler_counts(recorder->sampler).lost : 0,
        .table_full = recorder->sheet.crowded || bs_stack_table_overflowed(recorder->samples) ||
                      bs_stack_table_overflowed(recorder->sheet.table),
        .kernel_hidden = bs_kernel_symbolizer_hidden(recorder->reader.kernel_names),
    };
}
