/* Takes a sampler's records from its backlog, unwinds and labels the samples, and adds them to the table. */
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "core/recorder/guarded_programs.h"
#include "core/recorder/sample_context.h"
#include "core/recorder/sampler_state.h"
#include "core/recorder/spans/span_recorder.h"
#include "core/system/clock.h"

enum {
    RECORDS_PER_CLOCK_READING = 32
};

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
    if (sampler->only_pids.count && (pid_t)record->pid > 0 &&
        !bs_sampler_lists_pid(sampler, (pid_t)record->pid))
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
