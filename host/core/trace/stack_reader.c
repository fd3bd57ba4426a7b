#include "core/trace/stack_reader.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/system/clock.h"
#include "core/system/worker.h"
#include "core/trace/record_stack.h"
#include "core/trace/stack_sums.h"
#include "core/unwind/python/python_programs.h"

static const uint64_t MILLISECOND = 1000000, SECOND = 1000 * MILLISECOND;
static const uint64_t ROUND_PERIOD = 50 * MILLISECOND;
/* Summing pauses this often, so that calls and new mappings do not wait for a full ring. */
static const uint64_t SUMMING_TURN = 4 * MILLISECOND;
/* How long after its time a record may enter the ring, if its thread is preempted. */
static const uint64_t SENDING_DELAY = SECOND;
/* Old mappings are kept for unread records no longer than this, which bounds their memory. */
static const uint64_t LONGEST_STALL = 300 * SECOND;

struct bs_stack_reader {
    struct bs_worker *worker;
    enum bs_summing summing;
    bool has_kernel_stacks;
    struct bs_event_buffer *buffer;
    struct bs_symbolizers symbolizers;
    struct bs_stack_table table;
    struct bs_held_parts parts;
    uint64_t read_until; /* the time of the latest record that was read */
    uint64_t summed, unweighed;
    struct bs_stack_reader_counts counts;
};

/* The arguments and results of a call, of which each kind uses a few. */
struct reader_call {
    struct bs_stack_reader *reader;
    const struct bs_stack_reader_options *options;
    pid_t pid;
    bool enabled;
    const struct bs_event_batch *batch;
    struct bs_sample_table *sums;
    struct bs_stack_reader_counts *counts;
};

/* The records have left the ring, so a failure costs a stack and not its event. */
static struct bs_event_batch *read_batch(struct bs_stack_reader *reader, struct bs_error *error)
{
    struct bs_event_batch *batch = bs_event_buffer_read(reader->buffer, error);
    if (!batch)
        return NULL;
    size_t calls = 0;
    for (size_t i = 0; i < batch->records.count; i++) {
        struct bs_batch_record *record = &batch->records.items[i];
        struct point_event *event = (struct point_event *)(batch->bytes + record->offset);
        if (bs_is_stack_part(event, record->size)) {
            bs_held_parts_add(&reader->parts, (const void *)event);
            continue;
        }
        if (record->size < offsetof(struct point_event, values) + sizeof(*event->values) ||
            event->size > record->size) {
            bs_fail(error, BS_BAD_DATA, "the ring is not that of a trace with stacks");
            return NULL;
        }
        if (bs_record_stack(&reader->symbolizers, &reader->table, &reader->parts, event, record->size,
                            &event->stack, &reader->counts.failure) < 0) {
            event->stack = reader->table.marks[BS_MARK_LOST];
            reader->counts.failures++;
        }
        record->size = event->size;
        batch->records.items[calls++] = *record;
        reader->read_until = event->time;
        if (reader->summing) {
            reader->unweighed += !bs_stack_sums_add(&reader->table, event, reader->summing == BS_SUM_VALUES);
            reader->summed++;
        }
    }
    batch->records.count = calls;
    return batch;
}

/* Returns 1 if the deadline came before the records that had been sent were all summed. */
static int sum_records(struct bs_stack_reader *reader, uint64_t deadline, struct bs_error *error)
{
    bs_event_buffer_mark(reader->buffer);
    if (bs_symbolizers_drain(&reader->symbolizers, error) < 0)
        return -1;
    while (!bs_event_buffer_reached_mark(reader->buffer)) {
        const struct bs_event_batch *batch = read_batch(reader, error);
        if (!batch)
            return -1;
        if (batch->records.count == 0)
            sched_yield();
        if (bs_kernel_now() > deadline)
            return 1;
    }
    return 0;
}

static uint64_t follow_round(void *context)
{
    struct bs_stack_reader *reader = context;
    struct bs_error *failure = &reader->counts.failure;
    uint64_t now = bs_kernel_now();
    int result = reader->summing ? sum_records(reader, now + SUMMING_TURN, failure)
                                 : bs_symbolizers_drain(&reader->symbolizers, failure);
    reader->counts.failures += result < 0;

    if (!bs_event_buffer_has_records(reader->buffer))
        reader->read_until = now;
    uint64_t needed_from = MAX(reader->read_until, now - MIN(now, LONGEST_STALL));
    bs_symbolizers_forget(&reader->symbolizers, needed_from - MIN(needed_from, SENDING_DELAY));
    return result > 0 ? 0 : ROUND_PERIOD;
}

static int open_parts(void *context, struct bs_error *error)
{
    struct reader_call *call = context;
    struct bs_stack_reader *reader = call->reader;
    struct bs_symbolizers *symbolizers = &reader->symbolizers;
    if (bs_kernel_clock_prepare(error) < 0 ||
        !(reader->buffer = bs_event_buffer_open(call->options->ring, 0, error)) ||
        !(symbolizers->kernel = bs_kernel_symbolizer_open(error)) ||
        !(symbolizers->user =
              bs_symbolizer_open(&(struct bs_symbolizer_options){.symfs = call->options->symfs}, error)) ||
        bs_python_programs_use_map(bs_symbolizer_python(symbolizers->user), call->options->python_programs,
                                   error) < 0)
        return -1;
    return bs_stack_table_open(&reader->table, call->options->memory, false, error);
}

struct bs_stack_reader *bs_stack_reader_open(const struct bs_stack_reader_options *options,
                                             struct bs_error *error)
{
    struct bs_stack_reader *reader = calloc(1, sizeof(*reader));
    if (!reader) {
        bs_fail_memory(error);
        return NULL;
    }
    reader->summing = options->summing;
    reader->has_kernel_stacks = options->has_kernel_stacks;
    if ((reader->worker = bs_worker_open("bpfscript-trace", error)) &&
        bs_worker_call(reader->worker, open_parts, &(struct reader_call){reader, .options = options},
                       error) == 0)
        return reader;
    bs_stack_reader_close(reader);
    return NULL;
}

static int close_parts(void *context, struct bs_error *error)
{
    (void)error;
    struct bs_stack_reader *reader = context;
    bs_worker_set_rounds(reader->worker, &(struct bs_rounds){0});
    bs_event_buffer_close(reader->buffer);
    bs_symbolizers_close(&reader->symbolizers);
    bs_stack_table_close(&reader->table);
    bs_held_parts_free(&reader->parts);
    return 0;
}

void bs_stack_reader_close(struct bs_stack_reader *reader)
{
    struct bs_error forked;
    if (!reader || (reader->worker && bs_worker_call(reader->worker, close_parts, reader, &forked) < 0))
        return;
    bs_worker_close(reader->worker);
    free(reader);
}

static int follow(void *context, struct bs_error *error)
{
    struct reader_call *call = context;
    return bs_symbolizer_follow(call->reader->symbolizers.user, call->pid, error);
}

int bs_stack_reader_follow(struct bs_stack_reader *reader, pid_t pid, struct bs_error *error)
{
    return bs_worker_call(reader->worker, follow, &(struct reader_call){reader, .pid = pid}, error);
}

static int enable(void *context, struct bs_error *error)
{
    struct reader_call *call = context;
    struct bs_stack_reader *reader = call->reader;
    const struct bs_symbolizers *symbolizers = &reader->symbolizers;
    bs_worker_set_rounds(reader->worker, &(struct bs_rounds){0});
    if (call->enabled && reader->has_kernel_stacks &&
        bs_kernel_symbolizer_prepare(symbolizers->kernel, error) < 0)
        return -1;
    if (bs_symbolizer_enable(symbolizers->user, call->enabled, error) < 0)
        return -1;
    struct bs_rounds rounds = {
        .round = follow_round,
        .context = reader,
        .descriptors = {bs_symbolizer_descriptor(symbolizers->user),
                        bs_bpf_code_descriptor(bs_kernel_symbolizer_bpf(symbolizers->kernel)),
                        bs_event_buffer_descriptor(reader->buffer)},
        .descriptor_count = reader->summing ? 3 : 2,
    };
    if (call->enabled)
        bs_worker_set_rounds(reader->worker, &rounds);
    return 0;
}

int bs_stack_reader_enable(struct bs_stack_reader *reader, bool enabled, struct bs_error *error)
{
    return bs_worker_call(reader->worker, enable, &(struct reader_call){reader, .enabled = enabled}, error);
}

struct bs_event_buffer *bs_stack_reader_buffer(const struct bs_stack_reader *reader)
{
    return reader->summing ? NULL : reader->buffer;
}

static int read_events(void *context, struct bs_error *error)
{
    struct reader_call *call = context;
    struct bs_stack_table *table = &call->reader->table;
    if (bs_stack_table_is_full(table) && bs_stack_table_renew(table, NULL, NULL, error) < 0)
        return -1;
    call->batch = read_batch(call->reader, error);
    return call->batch ? 0 : -1;
}

const struct bs_event_batch *bs_stack_reader_read(struct bs_stack_reader *reader, struct bs_error *error)
{
    struct reader_call call = {.reader = reader};
    bs_worker_call(reader->worker, read_events, &call, error);
    return call.batch;
}

struct bs_sample_table *bs_stack_reader_stacks(const struct bs_stack_reader *reader)
{
    return reader->summing ? NULL : reader->table.samples;
}

static int take_sums(void *context, struct bs_error *error)
{
    struct reader_call *call = context;
    struct bs_stack_reader *reader = call->reader;
    if (sum_records(reader, UINT64_MAX, error) < 0 ||
        !(call->sums = bs_stack_sums_take(&reader->table, error)))
        return -1;
    reader->counts.summed = reader->summed;
    reader->counts.unweighed = reader->unweighed;
    return 0;
}

struct bs_sample_table *bs_stack_reader_take_sums(struct bs_stack_reader *reader, struct bs_error *error)
{
    struct reader_call call = {.reader = reader};
    bs_worker_call(reader->worker, take_sums, &call, error);
    return call.sums;
}

static int count(void *context, struct bs_error *error)
{
    (void)error;
    struct reader_call *call = context;
    const struct bs_stack_reader *reader = call->reader;
    *call->counts = reader->counts;
    call->counts->overflows = reader->table.overflows;
    call->counts->mappings = bs_symbolizer_lost(reader->symbolizers.user);
    call->counts->unanswered = bs_symbolizer_unanswered(reader->symbolizers.user);
    call->counts->unwind_notes = *bs_symbolizer_notes(reader->symbolizers.user);
    call->counts->is_kernel_hidden = bs_kernel_symbolizer_hidden(reader->symbolizers.kernel);
    return 0;
}

int bs_stack_reader_count(struct bs_stack_reader *reader, struct bs_stack_reader_counts *counts,
                          struct bs_error *error)
{
    return bs_worker_call(reader->worker, count, &(struct reader_call){reader, .counts = counts}, error);
}
