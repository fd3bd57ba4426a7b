#include "core/recorder/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/perf/comms.h"
#include "core/perf/held_parts.h"
#include "core/perf/ring_events.h"
#include "core/recorder/guarded_programs.h"
#include "core/recorder/process_family.h"
#include "core/recorder/python_samples.h"
#include "core/recorder/sample_context.h"
#include "core/recorder/spans/span_recorder.h"
#include "core/system/clock.h"
#include "core/system/descriptors.h"
#include "core/unwind/python/python_programs.h"

enum {
    RECORDS_PER_CLOCK_READING = 32
};

struct bs_sampler {
    struct bs_sampler_options options;
    struct bs_sample_form form;
    struct bs_sample_queue *queue;
    struct bs_sample_filter *own_filter; /* may be NULL */
    int filter;                          /* a program, or -1 */
    const struct bpf_object *filter_object;
    struct bs_sample_extension extension;
    struct bs_held_parts parts;
    struct python_samples_bpf *python; /* or NULL */
    struct bs_error python_failure;
    bool has_tried_python;
    bool is_clock, keeps_idle, is_per_thread;
    uint32_t awaited_tid;             /* or 0 */
    struct bs_comms *comms;           /* NULL where samples have no labels */
    struct bs_process_family *family; /* the targets where programs are sampled, or NULL */
    BS_ARRAY(pid_t) only_pids;        /* unless empty; old kernels sample their child processes too */
    bool is_sampled[OFFCPU_MAX_CPUS];
    unsigned cpu_count; /* of those */
    uint64_t horizon;

    uint64_t samples, nameless, exits;
    double periods,
        periods_kept; /* the sums for those samples, and for those of them that are in the table */
    uint64_t lost;    /* that are in the table */
    double lost_periods;
};

struct bs_sampler *bs_sampler_open(const struct bs_sampler_options *options, struct bs_error *error)
{
    bool has_threads = options->symbolizers.user != NULL, has_labels = has_threads || options->payers;
    struct bs_sampler *sampler = calloc(1, sizeof(*sampler));
    if (!sampler || (has_labels && !(sampler->comms = calloc(1, sizeof(*sampler->comms))))) {
        free(sampler);
        bs_fail_memory(error);
        return NULL;
    }
    sampler->options = *options;
    sampler->filter = -1;
    sampler->form = (struct bs_sample_form){
        .frequency = options->frequency,
        .period = options->period,
        .threads = has_threads,
        .labels = has_labels,
        .stack_bytes = bs_sample_stack_bytes(options->copying),
        .has_unfiltered =
            options->spans && !options->period && bs_guarded_program_exists(&(uint32_t){0}, false),
    };
    sampler->queue = bs_sample_queue_open(&sampler->form, options->backlog_bytes, error);
    sampler->extension.queue = sampler->queue;
    if (sampler->queue)
        return sampler;
    bs_sampler_close(sampler);
    return NULL;
}

void bs_sampler_close(struct bs_sampler *sampler)
{
    if (!sampler)
        return;
    bs_sample_queue_close(sampler->queue);
    bs_sample_filter_close(sampler->own_filter);
    bs_python_samples_close(sampler->python);
    bs_sample_extension_close(&sampler->extension);
    bs_held_parts_free(&sampler->parts);
    free(sampler->comms);
    free(sampler->family);
    free(sampler->only_pids.items);
    free(sampler);
}

void bs_sampler_filter(struct bs_sampler *sampler, int program, const struct bpf_object *object)
{
    sampler->filter = program;
    sampler->filter_object = object;
}

/* A filter could cost an exact count some events, and would not reach the threads that have inherited one. */
const struct bs_sample_extension *bs_sampler_extend(struct bs_sampler *sampler)
{
    if (sampler->filter < 0 && sampler->form.threads && !sampler->keeps_idle && !sampler->is_per_thread)
        bs_sample_extension_start(&sampler->extension, sampler->options.copying);
    return sampler->extension.object ? &sampler->extension : NULL;
}

static void add_python_frames(struct bs_sampler *sampler)
{
    struct bs_symbolizer *user = sampler->options.symbolizers.user;
    const struct bs_python_programs *python = user ? bs_symbolizer_python(user) : NULL;
    if (!python || !python->has_any || sampler->has_tried_python)
        return;
    sampler->has_tried_python = true;
    if (bs_sampler_extend(sampler))
        sampler->python = bs_python_samples_open(&sampler->extension, python->map, &sampler->python_failure);
}

/* Call it for a sample of a process that runs CPython. */
static void note_lack_of_python(struct bs_sampler *sampler)
{
    if (!sampler->has_tried_python || (sampler->python && sampler->extension.object))
        return;
    const char *reason = sampler->extension.object     ? sampler->python_failure.message
                         : sampler->extension.obstacle ? sampler->extension.obstacle
                         : sampler->keeps_idle         ? "they are taken only with timers and hardware events"
                                                       : "they need BPF and Linux 5.17";
    char sentence[sizeof(sampler->python_failure.message) + 64];
    snprintf(sentence, sizeof(sentence), "on-CPU samples lack Python's frames: %s", reason);
    bs_symbolizer_note(sampler->options.symbolizers.user, sentence);
}

int bs_sampler_follow(struct bs_sampler *sampler, struct bs_error *error)
{
    int result = bs_symbolizers_drain(&sampler->options.symbolizers, error);
    add_python_frames(sampler);
    return result;
}

const char *bs_sampler_copy_obstacle(const struct bs_sampler *sampler)
{
    if (sampler->extension.object || sampler->extension.obstacle)
        return sampler->extension.obstacle;
    return sampler->keeps_idle ? "the event is a tracepoint or a software count"
                               : "that needs Linux 5.17, BTF and CAP_BPF";
}

int bs_sampler_choose(struct bs_sampler *sampler, const struct bs_target_set *targets, pid_t held,
                      struct bs_error *error)
{
    if (sampler->filter >= 0 || !sampler->comms)
        return bs_fail(error, BS_UNSUPPORTED, "this recording cannot take a choice of threads");
    if (!sampler->form.threads)
        return bs_process_family_add(&sampler->family, targets, error);
    if (!(sampler->own_filter = bs_sample_filter_open(targets, held, sampler->options.copying, error)))
        return -1;
    bs_sampler_filter(sampler, bs_sample_filter_program(sampler->own_filter),
                      bs_sample_filter_object(sampler->own_filter));
    for (size_t i = 0; i < targets->count; i++)
        bs_comms_find(sampler->comms, (pid_t)targets->ids[i].id);
    return 0;
}

static bool is_listed(const struct bs_sampler *sampler, pid_t pid)
{
    for (size_t i = 0; i < sampler->only_pids.count; i++) {
        if (sampler->only_pids.items[i] == pid)
            return true;
    }
    return false;
}

/* A span's time in the programs that a filter cannot see would otherwise go to its other stacks. */
static int add_unfiltered(struct bs_sampler *sampler, struct perf_event_attr attr, const char *name,
                          const struct bs_sampler_place *place, struct bs_error *error)
{
    if (!sampler->form.has_unfiltered || !sampler->is_clock || attr.exclude_kernel)
        return 0;
    bs_sample_ask_unfiltered(&attr, &sampler->form);
    return bs_sample_queue_attach(sampler->queue, &attr, place->tid, place->cpu, BS_RING_UNFILTERED, name,
                                  error);
}

int bs_sampler_add(struct bs_sampler *sampler, const struct perf_event_attr *event, const char *name,
                   const struct bs_sampler_place *place, struct bs_error *error)
{
    struct perf_event_attr attr = *event;
    bs_sample_ask(&attr, &sampler->form);
    sampler->is_clock = bs_event_is_clock(&attr);
    sampler->keeps_idle =
        attr.type == PERF_TYPE_TRACEPOINT || (attr.type == PERF_TYPE_SOFTWARE && !sampler->is_clock);
    sampler->is_per_thread |= place->tid >= 0;
    sampler->cpu_count += !sampler->is_sampled[place->cpu];
    sampler->is_sampled[place->cpu] = true;
    attr.disabled = 1;
    /* Otherwise it takes turns with others' events on a crowded PMU, and misses the time between. */
    attr.pinned = 1;
    /* The idle task is no target, and without its samples the kernel never throttles an idle CPU's timer. */
    attr.exclude_idle |= sampler->is_clock && sampler->filter >= 0;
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
    if (!place->cgroup) {
        if (bs_sample_queue_attach(sampler->queue, &attr, place->tid, place->cpu, 0, name, error) < 0)
            return -1;
        return add_unfiltered(sampler, attr, name, place, error);
    }

    int folder = open(place->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return bs_fail_errno(error, errno, "cannot open the cgroup %s", place->cgroup);
    int result =
        bs_sample_queue_attach(sampler->queue, &attr, folder, place->cpu, PERF_FLAG_PID_CGROUP, name, error);
    bs_close(&folder);
    if (result < 0 && error->kind == BS_UNSUPPORTED && attr.type == PERF_TYPE_SOFTWARE)
        return bs_fail(error, BS_NOT_FOUND, "cannot sample %s: it is gone, or has no perf_event controller",
                       place->cgroup);
    return result;
}

int bs_sampler_enable(struct bs_sampler *sampler, bool enabled, struct bs_error *error)
{
    struct bs_sample_extension *extension = &sampler->extension;
    if (enabled && sampler->filter_object &&
        bs_sample_extension_use(extension, sampler->filter_object, error) < 0)
        return -1;
    if (enabled)
        add_python_frames(sampler);
    int filter = extension->filter && extension->object ? bs_sample_filter_program(extension->filter)
                                                        : sampler->filter;
    if (enabled && filter >= 0 && bs_sample_queue_filter(sampler->queue, filter, error) < 0)
        return -1;
    return bs_sample_queue_enable(sampler->queue, enabled, error);
}

struct bs_sample_queue *bs_sampler_queue(const struct bs_sampler *sampler)
{
    return sampler->queue;
}

void bs_sampler_await_exec(struct bs_sampler *sampler, pid_t tid)
{
    sampler->awaited_tid = tid;
}

static void add_row(struct bs_sampler *sampler, struct bs_row_key *key, double total, double count)
{
    key->labels.state = bs_state_label(OFFCPU_RUNNING);
    uint32_t flags = BS_ON_CPU | (sampler->options.is_estimate ? BS_ESTIMATED : 0);
    bs_stack_table_add(sampler->options.table, key, flags, &(struct bs_table_sums){total, count, 0});
}

static bool may_be_in_program(const struct bs_bpf_code *code, const struct bs_kernel_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        if (bs_bpf_code_contains(code, stack->addresses[i], stack->time))
            return true;
    }
    return stack->link_register && bs_bpf_code_contains(code, stack->link_register, stack->time);
}

/* A thread that is being reaped has lost its id. */
static bool has_id(const struct bs_record *record)
{
    return (int32_t)record->tid > 0 && (int32_t)record->pid > 0;
}

static void label_thread(struct bs_sampler *sampler, const struct bs_record *record,
                         const struct bs_sample *sample, struct bs_table_labels *labels)
{
    struct bs_stack_table *table = sampler->options.table;
    labels->cgroup = bs_stack_table_string(
        table, bs_cgroup_names_find(sampler->options.symbolizers.cgroups, sample->cgroup));
    if (has_id(record)) {
        labels->pid = record->pid;
        labels->tid = record->tid;
        labels->comm = bs_stack_table_string(table, bs_comms_find(sampler->comms, record->tid));
    }
}

static int take_program_sample(struct bs_sampler *sampler, const struct bs_record *record,
                               const struct bs_sample *sample, struct bs_error *error)
{
    struct bs_stack_table *table = sampler->options.table;
    struct bs_kernel_frames frames;
    if (!may_be_in_program(bs_kernel_symbolizer_bpf(sampler->options.symbolizers.kernel), &sample->kernel))
        return 0;
    if (bs_kernel_symbolizer_walk(sampler->options.symbolizers.kernel, &sample->kernel, &frames, error) < 0)
        return -1;
    /* An interrupt's work is not the work of the program that it interrupted. */
    for (size_t i = 0; i < frames.count; i++) {
        if (bs_frame_is_interrupt(&frames.items[i]))
            frames.count = i + 1;
    }
    size_t innermost = 0;
    while (innermost < frames.count && frames.items[innermost].kind != BS_FRAME_BPF)
        innermost++;
    if (innermost == frames.count)
        return 0;

    struct bs_row_key key = {.stack = bs_stack_table_extend(table, 0, frames.items, frames.count)};
    if (sampler->form.labels) {
        struct bs_kernel_frames callers = {frames.items + innermost, frames.count - innermost};
        enum payer_kind payer = bs_sample_payer(record, &callers);
        if (payer != PAYER_THREAD)
            key.labels.comm = key.labels.cgroup = bs_stack_table_string(table, payer_name(payer));
        else if (!sampler->family || bs_process_family_has(sampler->family, record))
            label_thread(sampler, record, sample, &key.labels);
    }
    add_row(sampler, &key, (double)sample->period, 1);
    return 0;
}

static int take_thread_sample(struct bs_sampler *sampler, const struct bs_record *record,
                              const struct bs_sample *sample, struct bs_error *error)
{
    struct bs_stack_table *table = sampler->options.table;
    struct bs_kernel_frames kernel;
    struct bs_user_frames user = {0};
    if (bs_kernel_symbolizer_walk(sampler->options.symbolizers.kernel, &sample->kernel, &kernel, error) < 0)
        return -1;
    if (!sampler->keeps_idle && bs_sample_is_idle(record, &kernel))
        return 0;
    if (sampler->is_clock && sample->is_unfiltered && !bs_guarded_program_runs(&kernel))
        return 0;
    bs_sample_extension_watch(&sampler->extension, (pid_t)record->pid, &kernel);
    if (has_id(record) && sample->has_user &&
        bs_symbolizer_unwind(sampler->options.symbolizers.user, &sample->user, &user, error) < 0)
        return -1;
    if (user.lacks_python)
        note_lack_of_python(sampler);
    if (user.wants_more_stack)
        bs_sampler_extend(sampler);

    struct bs_row_key key = {.stack = bs_stack_table_extend(table, 0, user.items, user.count)};
    if (key.stack != table->marks[BS_MARK_LOST])
        key.stack = bs_stack_table_extend(table, key.stack, kernel.items, kernel.count);
    label_thread(sampler, record, sample, &key.labels);
    if (sampler->options.spans)
        bs_span_recorder_add_sample(sampler->options.spans, &key, record->time, (double)sample->period);
    else
        add_row(sampler, &key, (double)sample->period, 1);
    sampler->nameless += !has_id(record);
    sampler->periods_kept += (double)sample->period;
    return 0;
}

static int take_record(struct bs_sampler *sampler, struct bs_queued_record *queued, struct bs_error *error)
{
    const struct bs_record *record = &queued->record;
    if (record->type == PERF_RECORD_SAMPLE && record->body) {
        struct stack_part *part = (struct stack_part *)queued->words;
        part->owner = record->cpu;
        bs_held_parts_add(&sampler->parts, part);
        return 0;
    }
    struct bs_user_stack *user = &queued->sample.user;
    user->tid = (pid_t)record->tid;
    if (record->type == PERF_RECORD_SAMPLE)
        bs_held_parts_take(&sampler->parts, record->cpu, user->registers.values[BS_REGISTER_SP], user);
    if (sampler->awaited_tid && record->tid == sampler->awaited_tid) {
        if (record->type == PERF_RECORD_SAMPLE)
            return 0;
        if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
            sampler->awaited_tid = 0;
    }
    if (record->type != PERF_RECORD_SAMPLE) {
        sampler->exits += record->type == PERF_RECORD_EXIT;
        if (sampler->comms)
            bs_comms_take(sampler->comms, record);
        if (sampler->family)
            bs_process_family_take(sampler->family, record);
        return 0;
    }
    if (sampler->only_pids.count && (pid_t)record->pid > 0 && !is_listed(sampler, (pid_t)record->pid))
        return 0;
    if (sampler->is_clock && queued->sample.is_unfiltered &&
        !bs_span_recorder_is_open(sampler->options.spans, record->tid, record->time))
        return 0;
    sampler->samples++;
    sampler->periods += (double)queued->sample.period;
    return sampler->form.threads ? take_thread_sample(sampler, record, &queued->sample, error)
                                 : take_program_sample(sampler, record, &queued->sample, error);
}

/* Returns 1 if the deadline came first. */
static int take_records(struct bs_sampler *sampler, uint64_t until, uint64_t deadline, struct bs_error *error)
{
    struct bs_backlog *backlog = bs_sample_queue_backlog(sampler->queue);
    struct bs_queued_record *queued;
    while ((queued = bs_backlog_peek(backlog)) && queued->record.time <= until) {
        bs_backlog_pop(backlog);
        sampler->horizon = queued->record.time;
        if (take_record(sampler, queued, error) < 0)
            return -1;
        if (backlog->read % RECORDS_PER_CLOCK_READING == 0 && bs_kernel_now() > deadline)
            return 1;
    }
    sampler->horizon = until;
    return 0;
}

int bs_sampler_drain(struct bs_sampler *sampler, uint64_t until, uint64_t deadline, struct bs_error *error)
{
    const struct bs_backlog *backlog = bs_sample_queue_backlog(sampler->queue);
    bs_sample_extension_check(&sampler->extension);
    int result;
    do {
        uint64_t collected = bs_sample_queue_collect(sampler->queue), read = backlog->read;
        /* After collecting, so that every program in which a sample fell is known. */
        if (bs_sampler_follow(sampler, error) < 0)
            return -1;
        result = take_records(sampler, MIN(collected, until), deadline, error);
        /* The rings were not emptied although the backlog is empty. */
        if (collected < until && backlog->read == read)
            return bs_fail_memory(error);
    } while (result == 0 && sampler->horizon < until);
    return result < 0 ? -1 : 0;
}

uint64_t bs_sampler_horizon(const struct bs_sampler *sampler)
{
    return sampler->horizon;
}

/*
 * A lost sample is taken to be like the others, some of which were of the idle loop. The kernel counts lost
 * records of other kinds too, so a clock's total is also held to the time that its CPUs had.
 */
static void add_lost_samples(struct bs_sampler *sampler, const uint64_t counts[BS_RECORDER_COUNTS])
{
    uint64_t more = counts[BS_COUNT_LOST_SAMPLES] - sampler->lost;
    if (!more || !sampler->form.threads || !sampler->samples || sampler->options.spans)
        return;
    double total =
        (double)more * sampler->periods_kept / (double)(sampler->samples + counts[BS_COUNT_SKIPPED]);
    double unseen =
        (double)counts[BS_COUNT_LENGTH] * sampler->cpu_count - sampler->periods - sampler->lost_periods;
    total = floor(sampler->is_clock ? fmin(total, fmax(unseen, 0)) : total);
    add_row(sampler, &(struct bs_row_key){.stack = sampler->options.table->marks[BS_MARK_LOST]}, total,
            (double)more);
    sampler->lost += more;
    sampler->lost_periods += total;
}

void bs_sampler_count(struct bs_sampler *sampler, uint64_t counts[BS_RECORDER_COUNTS])
{
    bs_sample_queue_count(sampler->queue, counts);
    counts[BS_COUNT_SAMPLES] = sampler->samples;
    counts[BS_COUNT_NAMELESS] = sampler->nameless;
    counts[BS_COUNT_EXITS] = sampler->exits;
    if (sampler->own_filter)
        counts[BS_COUNT_UNTRACKED] = bs_sample_filter_untracked(sampler->own_filter);
    add_lost_samples(sampler, counts);
}
