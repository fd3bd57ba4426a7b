#include "core/recorder/recording.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/param.h>

#include "core/recorder/memory_parts.h"
#include "core/system/clock.h"
#include "core/unwind/python/python_programs.h"

static const uint64_t MILLISECOND = 1000000, SECOND = 1000 * MILLISECOND;
static const uint64_t POLL_PERIOD = 100 * MILLISECOND;
/* Unwinding pauses this often, so that calls, scans and new mappings do not wait for a long backlog. */
static const uint64_t UNWINDING_TURN = 4 * MILLISECOND;
/*
 * Each drain, and each mapping on the machine, wakes us. But a sample costs far less in a large batch, when
 * the CPU's caches are warm. So samples wait for POLL_PERIOD, or until the backlog is this full.
 */
static const double BATCH_FULLNESS = 1.0 / 16;
static const uint64_t SHORTEST_SEGMENT = 100 * MILLISECOND;

/* With `last`, a result is longer than was asked for by at most one of so many segments. */
enum {
    SEGMENTS_IN_LAST = 10
};

static size_t share_of(const struct bs_recording_options *options)
{
    return options->waits ? options->memory / BS_OFF_CPU_SHARES : options->memory / BS_ON_CPU_SHARES;
}

static int open_symbolizers(struct bs_symbolizers *symbolizers, const struct bs_recording_options *options,
                            struct bs_error *error)
{
    if (!(symbolizers->kernel = bs_kernel_symbolizer_open(error)))
        return -1;
    if (options->cgroup_mount && !(symbolizers->cgroups = bs_cgroup_names_open(options->cgroup_mount, error)))
        return -1;
    if (!options->threads)
        return 0;
    struct bs_symbolizer_options user = {
        options->symfs,
        {share_of(options) * BS_PROCESSES_SHARES, options->command, options->keeps_command_lines}};
    if (!(symbolizers->user = bs_symbolizer_open(&user, error)))
        return -1;
    if (options->quota_mount &&
        !(symbolizers->quotas = bs_cgroup_names_open_unannounced(options->quota_mount, error)))
        return -1;
    return 0;
}

static int open_sampler(struct bs_recording *recording, const struct bs_recording_options *options,
                        struct bs_error *error)
{
    if (!options->frequency && !options->period)
        return 0;
    struct bs_sampler_options sampler = {
        .table = &recording->table,
        .symbolizers = recording->symbolizers,
        .frequency = options->frequency,
        .period = options->period,
        .is_estimate = options->is_estimate,
        .payers = options->payers,
        .spans = recording->spans,
        .copying = options->copying,
        .backlog_bytes = share_of(options) * BS_BACKLOG_SHARES / (options->waits ? 2 : 1),
    };
    if (!(recording->sampler = bs_sampler_open(&sampler, error)))
        return -1;
    if (recording->wall) {
        struct bs_probes *probes = bs_wall_recorder_probes(recording->wall);
        bs_sampler_filter(recording->sampler, bs_probes_sample_filter(probes), bs_probes_object(probes));
    }
    return 0;
}

/* The timeline and the segments each get half of the disk. */
static int open_timeline(struct bs_recording *recording, const struct bs_recording_options *options,
                         struct bs_error *error)
{
    recording->segments.max_disk = options->disk / 2;
    recording->timeline = bs_timeline_recorder_open(
        bs_probes_object(bs_wall_recorder_probes(recording->wall)), share_of(options) * BS_TIMELINE_SHARES,
        options->disk / 2, recording->segments.folder, error);
    bs_wall_recorder_set_timeline(recording->wall, recording->timeline);
    return recording->timeline ? 0 : -1;
}

int bs_recording_open(struct bs_recording *recording, const struct bs_recording_options *options,
                      struct bs_error *error)
{
    recording->last = options->last;
    recording->segments.max_memory = share_of(options) * BS_SEGMENTS_SHARES;
    recording->segments.max_disk = options->disk;
    if (!(recording->segments.folder = strdup(options->disk_folder)))
        return bs_fail_memory(error);
    if (bs_kernel_clock_prepare(error) < 0 ||
        (options->waits &&
         !(recording->wall = bs_wall_recorder_open(options->waits, share_of(options), error))))
        return -1;
    recording->spans = recording->wall ? bs_wall_recorder_profile(recording->wall)->spans : NULL;
    bool has_waits = recording->wall && !recording->spans;
    if (bs_stack_table_open(&recording->table, share_of(options) * BS_TABLE_SHARES, has_waits, error) < 0 ||
        open_symbolizers(&recording->symbolizers, options, error) < 0 ||
        open_sampler(recording, options, error) < 0)
        return -1;
    if (!options->waits)
        return 0;
    if (options->waits->timeline && open_timeline(recording, options, error) < 0)
        return -1;
    struct bpf_object *object = bs_probes_object(bs_wall_recorder_probes(recording->wall));
    if (recording->symbolizers.user &&
        bs_python_programs_use_map(bs_symbolizer_python(recording->symbolizers.user),
                                   bpf_object__find_map_fd_by_name(object, "python_programs"), error) < 0)
        return -1;
    return bs_wall_recorder_connect(recording->wall, &recording->table, &recording->symbolizers, error);
}

void bs_recording_close(struct bs_recording *recording)
{
    bs_sampler_close(recording->sampler);
    bs_timeline_recorder_close(recording->timeline);
    bs_wall_recorder_close(recording->wall);
    bs_symbolizers_close(&recording->symbolizers);
    bs_stack_table_close(&recording->table);
    bs_segments_free(&recording->segments);
}

static int enable_samples(struct bs_recording *recording, bool enabled, struct bs_error *error)
{
    return recording->sampler ? bs_sampler_enable(recording->sampler, enabled, error) : 0;
}

static int follow_mappings(struct bs_recording *recording, bool enabled, struct bs_error *error)
{
    return recording->symbolizers.user ? bs_symbolizer_enable(recording->symbolizers.user, enabled, error)
                                       : 0;
}

/* Removes all overhead from the machine. A failure here does not affect the result. */
static void detach(struct bs_recording *recording)
{
    struct bs_error ignored;
    if (recording->wall)
        bs_wall_recorder_detach(recording->wall);
    if (recording->timeline)
        bs_timeline_probes_detach(&recording->timeline->probes);
    enable_samples(recording, false, &ignored);
    follow_mappings(recording, false, &ignored);
}

/* Mappings are followed, and the window is open, for all the time in which a sample can fall. */
static int attach(struct bs_recording *recording, pid_t held, struct bs_error *error)
{
    if (bs_kernel_symbolizer_prepare(recording->symbolizers.kernel, error) < 0 ||
        follow_mappings(recording, true, error) < 0 ||
        (held && recording->symbolizers.user &&
         bs_symbolizer_hold(recording->symbolizers.user, held, error) < 0) ||
        (recording->timeline && bs_timeline_probes_attach(&recording->timeline->probes, error) < 0) ||
        (recording->wall && bs_wall_recorder_attach(recording->wall, held, error) < 0))
        return -1;
    if (recording->sampler && !recording->wall)
        bs_sampler_await_exec(recording->sampler, held);
    recording->latest.time = bs_kernel_now();
    if (recording->wall)
        bs_wall_recorder_open_window(recording->wall, recording->latest.time);
    if (recording->timeline)
        recording->timeline->started_at = recording->latest.time;
    return enable_samples(recording, true, error);
}

int bs_recording_start(struct bs_recording *recording, pid_t held, struct bs_error *error)
{
    if (recording->is_running)
        return 0;
    if (attach(recording, held, error) < 0) {
        detach(recording);
        return -1;
    }
    recording->is_running = true;
    if (!recording->whole_began.time)
        recording->whole_began.time = recording->latest.time;
    if (!recording->interval_began.time)
        recording->interval_began.time = recording->latest.time;
    return 0;
}

static uint64_t length_at(const struct bs_recording *recording, uint64_t time)
{
    return recording->latest.counts[BS_COUNT_LENGTH] + time - recording->latest.time;
}

static int keep_processes(struct bs_recording *recording, struct bs_error *error)
{
    struct bs_symbolizer *user = recording->symbolizers.user;
    return user ? bs_process_list_keep(user, recording->table.samples, &recording->labels_seen, error) : 0;
}

/* Brings the table and the counts up to the present. */
static int take_snapshot(struct bs_recording *recording, bool last, struct bs_error *error)
{
    uint64_t now = bs_kernel_now(), *counts = recording->latest.counts;
    if (recording->wall) {
        if (bs_wall_recorder_snapshot(recording->wall, last, error) < 0)
            return -1;
        now = bs_wall_recorder_profile(recording->wall)->snapshot_at;
        bs_wall_recorder_count(recording->wall, counts);
    }
    if (recording->timeline)
        bs_timeline_recorder_count(recording->timeline, counts);
    counts[BS_COUNT_LENGTH] = length_at(recording, now);
    recording->latest.time = now;
    if (recording->sampler) {
        if (bs_sampler_drain(recording->sampler, now, UINT64_MAX, error) < 0)
            return -1;
        bs_sampler_count(recording->sampler, counts);
    }
    if (recording->spans && bs_span_recorder_snapshot(recording->spans, now, last, counts, error) < 0)
        return -1;
    counts[BS_COUNT_OVERFLOWS] = recording->table.overflows;
    if (recording->symbolizers.user) {
        counts[BS_COUNT_MAPPINGS] = bs_symbolizer_lost(recording->symbolizers.user);
        counts[BS_COUNT_UNANSWERED] = bs_symbolizer_unanswered(recording->symbolizers.user);
        bs_symbolizer_count_truncated(recording->symbolizers.user, &counts[BS_COUNT_TRUNCATED]);
        counts[BS_COUNT_PROCESSES] = bs_symbolizer_dropped_images(recording->symbolizers.user);
    }
    return keep_processes(recording, error);
}

int bs_recording_stop(struct bs_recording *recording, struct bs_error *error)
{
    if (!recording->is_running)
        return 0;
    int result = enable_samples(recording, false, error) < 0 ? -1 : take_snapshot(recording, true, error);
    recording->is_running = false;
    detach(recording);
    return result;
}

static void carry_over(void *context, struct bs_table_copy *copy)
{
    const struct bs_recording *recording = context;
    uint64_t since = recording->whole_began.time ? recording->whole_began.time : recording->latest.time;
    if (recording->wall)
        bs_wall_recorder_carry_over(recording->wall, since, copy);
}

static int renew_table(struct bs_recording *recording, struct bs_error *error)
{
    if (bs_stack_table_renew(&recording->table, carry_over, recording, error) < 0)
        return -1;
    recording->sealed_length = recording->latest.counts[BS_COUNT_LENGTH];
    recording->labels_seen = 0;
    if (recording->symbolizers.user)
        bs_images_forget(bs_symbolizer_images(recording->symbolizers.user),
                         recording->whole_began.time ? recording->whole_began.time : recording->latest.time);
    return 0;
}

static void forget_spans(struct bs_recording *recording)
{
    if (recording->spans)
        bs_kept_spans_forget(bs_span_recorder_kept(recording->spans),
                             recording->whole_began.counts[BS_COUNT_KEPT_SPANS]);
}

static void forget_oldest_segment(struct bs_recording *recording)
{
    recording->whole_began = recording->segments.list.items[0].end;
    if (recording->interval_began.counts[BS_COUNT_LENGTH] < recording->whole_began.counts[BS_COUNT_LENGTH])
        recording->interval_began = recording->whole_began;
    bs_segments_drop_oldest(&recording->segments);
    forget_spans(recording);
}

static void forget_old_segments(struct bs_recording *recording)
{
    uint64_t length = recording->latest.counts[BS_COUNT_LENGTH];
    while (recording->last && recording->segments.list.count &&
           length - recording->segments.list.items[0].end.counts[BS_COUNT_LENGTH] >= recording->last)
        forget_oldest_segment(recording);
}

/* With `last`, the oldest segments make room for the new. */
static bool make_room_for_segment(struct bs_recording *recording)
{
    while (!bs_segments_have_room(&recording->segments, bs_sample_table_bytes(recording->table.samples))) {
        if (!recording->last)
            return false;
        if (!recording->segments.list.count)
            break;
        forget_oldest_segment(recording);
        recording->latest.counts[BS_COUNT_EVICTED]++;
    }
    return true;
}

/* Turns the table into a segment, and begins a new one. */
static int seal_table(struct bs_recording *recording, struct bs_error *error)
{
    if (take_snapshot(recording, false, error) < 0 ||
        bs_segments_add(&recording->segments, &recording->table, &recording->latest, error) < 0)
        return -1;
    if (renew_table(recording, error) < 0) {
        bs_segments_drop_newest(&recording->segments);
        return -1;
    }
    forget_old_segments(recording);
    return 0;
}

static void seal_if_due(struct bs_recording *recording)
{
    uint64_t now = bs_kernel_now(), age = length_at(recording, now) - recording->sealed_length;
    bool is_old = recording->last && age >= MAX(recording->last / SEGMENTS_IN_LAST, SHORTEST_SEGMENT);
    if (!is_old && !bs_stack_table_is_full(&recording->table))
        return;
    if (now - recording->room_checked_at >= SECOND) {
        if (make_room_for_segment(recording) && seal_table(recording, &recording->segments.obstacle) == 0)
            return;
        recording->room_checked_at = now;
    }
    if (bs_stack_table_is_full(&recording->table))
        bs_stack_table_refuse_stacks(&recording->table);
}

static int poll_sampler(struct bs_recording *recording, uint64_t now, uint64_t *due, struct bs_error *error)
{
    struct bs_sampler *sampler = recording->sampler;
    uint64_t horizon = bs_sampler_horizon(sampler);
    if (!recording->is_in_batch && now < horizon + POLL_PERIOD &&
        bs_sample_queue_fullness(bs_sampler_queue(sampler)) < BATCH_FULLNESS) {
        *due = MIN(*due, horizon + POLL_PERIOD);
        return bs_sampler_follow(sampler, error);
    }
    if (bs_sampler_drain(sampler, now, bs_kernel_now() + UNWINDING_TURN, error) < 0)
        return -1;
    recording->is_in_batch = bs_sampler_horizon(sampler) < now;
    if (recording->is_in_batch)
        *due = now;
    return 0;
}

static int poll_sources(struct bs_recording *recording, uint64_t *due, struct bs_error *error)
{
    uint64_t now = bs_kernel_now(), done_until = now;
    if (recording->wall) {
        if (bs_wall_recorder_poll(recording->wall, due, error) < 0)
            return -1;
        done_until = now > SECOND ? now - SECOND : 0;
    }
    if (recording->sampler) {
        if (poll_sampler(recording, now, due, error) < 0)
            return -1;
        done_until = MIN(done_until, bs_sampler_horizon(recording->sampler));
    }
    if (keep_processes(recording, error) < 0)
        return -1;
    bs_symbolizers_forget(&recording->symbolizers, done_until);
    uint64_t horizon = recording->sampler ? bs_sampler_horizon(recording->sampler) : now;
    return recording->spans ? bs_span_recorder_poll(recording->spans, horizon, error) : 0;
}

/* Memory or descriptors may be back by the next round, and what has been recorded is still good. */
uint64_t bs_recording_poll(struct bs_recording *recording)
{
    uint64_t due = bs_kernel_now() + POLL_PERIOD;
    if (poll_sources(recording, &due, &recording->failure) < 0) {
        recording->latest.counts[BS_COUNT_FAILURES]++;
        due = bs_kernel_now() + POLL_PERIOD;
    }
    seal_if_due(recording);
    if (recording->timeline) {
        bs_timeline_log_forget(&recording->timeline->log, bs_timeline_position(&recording->whole_began));
        bs_timeline_log_make_room(&recording->timeline->log);
    }
    uint64_t now = bs_kernel_now();
    return due > now ? due - now : 0;
}

uint64_t bs_recording_collect(struct bs_recording *recording)
{
    if (recording->wall)
        bs_record_ring_collect(bs_probes_ring(bs_wall_recorder_probes(recording->wall)));
    if (recording->sampler)
        bs_sample_queue_collect(bs_sampler_queue(recording->sampler));
    return recording->timeline ? bs_timeline_recorder_collect(recording->timeline) : UINT64_MAX;
}

static int forget_all(struct bs_recording *recording, const struct bs_checkpoint *end, struct bs_error *error)
{
    struct bs_checkpoint began = recording->whole_began;
    recording->whole_began = *end;
    if (renew_table(recording, error) < 0) {
        recording->whole_began = began;
        return -1;
    }
    while (recording->segments.list.count)
        bs_segments_drop_newest(&recording->segments);
    forget_spans(recording);
    if (recording->symbolizers.user)
        bs_symbolizer_forget_late_names(recording->symbolizers.user);
    return 0;
}

/* A failure changes nothing, so the next result has what this one had. */
static int begin_interval(struct bs_recording *recording, bool forgets, struct bs_error *error)
{
    struct bs_checkpoint end = recording->latest;
    if (!recording->is_running)
        end.time = 0;
    if (forgets && forget_all(recording, &end, error) < 0)
        return -1;
    if (!forgets) {
        bs_segments_begin_interval(&recording->segments);
        bs_stack_table_begin_interval(&recording->table);
    }
    recording->interval_began = end;
    return 0;
}

int bs_recording_read(struct bs_recording *recording, struct bs_result_request request,
                      struct bs_recording_result *result, struct bs_error *error)
{
    if (recording->is_running && take_snapshot(recording, false, error) < 0)
        return -1;
    forget_old_segments(recording);
    const struct bs_checkpoint *began = request.whole ? &recording->whole_began : &recording->interval_began;
    result->began = began->time;
    for (size_t i = 0; i < BS_RECORDER_COUNTS; i++)
        result->counts[i] = recording->latest.counts[i] - began->counts[i];
    result->is_kernel_hidden = bs_kernel_symbolizer_hidden(recording->symbolizers.kernel);
    result->failure = recording->failure;
    result->obstacle = recording->segments.obstacle;
    if (bs_result_add_tables(result, &recording->segments, &recording->table, !request.whole, error) < 0 ||
        (recording->wall &&
         bs_result_add_waits(result, bs_wall_recorder_profile(recording->wall), error) < 0))
        return -1;
    struct bs_symbolizer *user = recording->symbolizers.user;
    if (user)
        result->unwind_notes = *bs_symbolizer_notes(user);
    if (user && bs_symbolizer_copy_late_names(user, &result->late_names, error) < 0)
        return -1;
    result->copy_obstacle = recording->sampler ? bs_sampler_copy_obstacle(recording->sampler) : NULL;
    if (user && result->began &&
        bs_process_list_fill(&result->processes, bs_symbolizer_images(user), result->began, error) < 0)
        return -1;
    if (recording->spans && bs_kept_spans_copy(&result->spans, bs_span_recorder_kept(recording->spans),
                                               began->counts[BS_COUNT_KEPT_SPANS], error) < 0)
        return -1;
    if (recording->timeline &&
        bs_result_add_timeline(result, recording->timeline, began, &recording->latest, error) < 0)
        return -1;
    return request.ends_interval ? begin_interval(recording, request.forgets, error) : 0;
}
