#include "core/recorder/offcpu/stack_records.h"

#include <string.h>

#include "core/recorder/offcpu/cause_records.h"
#include "core/recorder/spans/span_recorder.h"

_Static_assert((int)BS_PT_REGS_WORDS <= (int)OFFCPU_REGISTER_WORDS, "a record holds the registers");

static uint32_t stack_of(struct bs_stack_records_reader *reader, const struct bs_frame *frames, size_t count)
{
    return bs_stack_table_extend(reader->threads->profile->table, 0, frames, count);
}

/* Sets `*stack` to 0 if the record has no user stack. */
static int user_stack(struct bs_stack_records_reader *reader, const struct offcpu_record *record,
                      const struct offcpu_thread *thread, uint32_t *stack, struct bs_error *error)
{
    *stack = 0;
    if (record->size < offsetof(struct offcpu_record, stack))
        return 0;
    struct bs_user_stack copy = {
        .pid = (pid_t)thread->pid,
        .tid = (pid_t)thread->tid,
        .comm = thread->comm,
        .may_be_asleep = record->kind != RECORD_WAKER,
        .runs = record->runs,
        .time = record->time,
        .bytes = record->stack,
        .size = record->size - offsetof(struct offcpu_record, stack),
        .asks_for_lock = record->kind != RECORD_WAKER && record->blocked.kind == CAUSE_FUTEX,
        .futex = record->blocked.detail,
    };
    bs_registers_from_pt_regs(&copy.registers, (const uint64_t *)record->registers);
    if (record->kind != RECORD_SCAN)
        bs_held_parts_take(&reader->parts, record->thread.tid, record->time, &copy);
    struct bs_user_frames frames;
    int result = record->kind == RECORD_SCAN
                     ? bs_symbolizer_unwind_asleep(reader->symbolizers.user, &copy, (pid_t)record->thread.tid,
                                                   &frames, error)
                     : bs_symbolizer_unwind(reader->symbolizers.user, &copy, &frames, error);
    if (result < 0)
        return -1;
    *stack = stack_of(reader, frames.items, frames.count);
    return 0;
}

static int kernel_frames(struct bs_stack_records_reader *reader, const struct offcpu_record *record,
                         struct bs_kernel_frames *frames, struct bs_error *error)
{
    struct bs_kernel_stack stack = {
        .addresses = (const uint64_t *)record->kernel,
        .count = record->kernel_depth,
        .time = record->time,
    };
    return bs_kernel_symbolizer_walk(reader->symbolizers.kernel, &stack, frames, error);
}

/*
 * Drops the innermost frames, up to and including the first one with this name. A later one belongs to
 * whatever was interrupted, such as another wake-up.
 */
static void skip_through(struct bs_kernel_frames *frames, const char *name)
{
    for (size_t i = 0; i < frames->count; i++) {
        if (frames->items[i].name && !strcmp(frames->items[i].name, name)) {
            frames->items += i + 1;
            frames->count -= i + 1;
            return;
        }
    }
}

static int kernel_stack(struct bs_stack_records_reader *reader, const struct offcpu_record *record,
                        uint32_t *stack, struct bs_error *error)
{
    struct bs_kernel_frames frames;
    if (kernel_frames(reader, record, &frames, error) < 0)
        return -1;
    skip_through(&frames, "__switch_to");
    /* The thread took this stack itself, from inside the tracepoint. */
    if (record->kind == RECORD_BEGIN) {
        size_t count = frames.count;
        skip_through(&frames, "bpf_trace_run4");
        skip_through(&frames, "__bpf_trace_sched_switch");
        skip_through(&frames, "__traceiter_sched_switch");
        if (frames.count == count)
            frames.count = 0;
    }
    *stack = stack_of(reader, frames.items, frames.count);
    return 0;
}

/* A wake-up from an interrupt has nothing to do with the thread that happened to run. */
static int read_wakeup(struct bs_stack_records_reader *reader, const struct offcpu_record *record,
                       struct bs_wakeup *wakeup, struct bs_error *error)
{
    struct bs_wall_profile *profile = reader->threads->profile;
    struct bs_kernel_frames frames;
    if (kernel_frames(reader, record, &frames, error) < 0)
        return -1;
    skip_through(&frames, "try_to_wake_up");
    *wakeup =
        (struct bs_wakeup){.wait = record->wait, .source = bs_wake_source_of(frames.items, &frames.count)};
    uint32_t kernel = profile->has_wakers ? stack_of(reader, frames.items, frames.count) : 0, user;
    if (wakeup->source == BS_WOKEN_BY_INTERRUPT || wakeup->source == BS_WOKEN_BY_TIMER) {
        wakeup->waker = (struct bs_waker){kernel, bs_stack_table_string(profile->table, "[interrupt]"), 0, 0};
        return 0;
    }
    if (user_stack(reader, record, &record->waker, &user, error) < 0)
        return -1;
    wakeup->waker = (struct bs_waker){bs_stack_table_join(profile->table, user, kernel),
                                      bs_wall_profile_comm(profile, &record->waker), record->waker.pid,
                                      record->waker.tid};
    return 0;
}

static int read_wait_stacks(struct bs_stack_records_reader *reader, const struct offcpu_record *record,
                            struct bs_thread *thread, struct bs_wait_stacks *stacks, struct bs_error *error)
{
    /* A scan that starts over may send a wait again. */
    if (record->is_unreadable && stacks->wait == record->wait)
        return 0;
    *stacks = (struct bs_wait_stacks){.wait = record->wait};
    if (record->kernel_depth && kernel_stack(reader, record, &stacks->kernel, error) < 0)
        return -1;
    stacks->causes = bs_cause_records_read(reader, record);
    if (record->is_unreadable)
        stacks->user = reader->threads->profile->table->marks[BS_MARK_UNREADABLE];
    else if (user_stack(reader, record, &record->thread, &stacks->user, error) < 0)
        return -1;
    bs_blocked_causes_note(&reader->blocked, reader->symbolizers.user, thread, record, stacks->user);
    return 0;
}

static int read_span(struct bs_stack_records_reader *reader, const struct span_record *record,
                     struct bs_error *error)
{
    if (record->event != SPAN_WAIT_ENDED) {
        bs_span_recorder_read(reader->threads->profile->spans, record);
        return 0;
    }
    struct offcpu_record end = {
        .size = offsetof(struct offcpu_record, kernel),
        .kind = RECORD_END,
        .time = record->time,
        .wait = record->wait,
        .thread = record->thread,
        .length = record->length,
        .span = record->tag,
        .long_wait = reader->threads->profile->threshold,
        .bucket = record->bucket,
        .sample_weight = record->sample_weight,
        .in_user_space = true,
        .is_for_span = true,
    };
    return bs_stack_records_read(reader, &end, error);
}

int bs_stack_records_read(void *context, const struct offcpu_record *record, struct bs_error *error)
{
    struct bs_stack_records_reader *reader = context;
    if (record->kind == STACK_PART_MARK) {
        bs_held_parts_add(&reader->parts, (const void *)record);
        return 0;
    }
    if (record->kind == RECORD_SPAN)
        return read_span(reader, (const void *)record, error);
    struct bs_thread *thread;
    if (bs_thread_table_find_for_record(reader->threads, record, &thread, error) < 0)
        return -1;
    if (!thread)
        return 0;
    reader->count++;

    uint32_t kernel;
    switch (record->kind) {
    case RECORD_BEGIN:
        return read_wait_stacks(reader, record, thread, &thread->begin, error);
    case RECORD_SCAN:
        return read_wait_stacks(reader, record, thread, &thread->scan, error);
    case RECORD_WAKER:
        return read_wakeup(reader, record, &thread->wakeup, error);
    case RECORD_SPLIT:
        bs_blocked_causes_split(thread, bs_thread_table_find(reader->threads, record->earlier_serial),
                                record);
        bs_thread_continue_wait(thread, bs_thread_table_find(reader->threads, record->earlier_serial),
                                record);
        return 0;
    default:
        if (kernel_stack(reader, record, &kernel, error) < 0)
            return -1;
        if (!record->kernel_depth && thread->scan.wait == record->wait)
            kernel = thread->scan.kernel;
        else if (!record->kernel_depth && thread->begin.wait == record->wait)
            kernel = thread->begin.kernel;
        struct bs_causes causes = bs_cause_records_read(reader, record);
        causes.blocked = bs_blocked_causes_end(&reader->blocked, thread, record);
        bs_thread_end_wait(thread, reader->threads->profile, record, kernel, causes);
        return 0;
    }
}
