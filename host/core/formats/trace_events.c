#include "core/formats/trace_events.h"

#include <string.h>
#include <sys/param.h>
#include <unistr.h>

enum {
    BATCH_BYTES = 1 << 20,
    /* A longer text is cut. Each of its bytes can take six. */
    LONGEST_TEXT = 4096,
    LONGEST_STRETCH = 16 * LONGEST_TEXT,
};

/* These write where there is room, and return the place after it. printf would take most of the time. */

static char *put_number(char *at, uint64_t number)
{
    char digits[20], *first = digits + sizeof(digits);
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return mempcpy(at, first, digits + sizeof(digits) - first);
}

static char *put_field(char *at, const char *before, uint64_t number)
{
    return put_number(stpcpy(at, before), number);
}

static char *put_microseconds(char *at, const char *before, uint64_t nanoseconds)
{
    char *point = put_field(at, before, nanoseconds / 1000);
    at = put_number(point, 1000 + nanoseconds % 1000);
    *point = '.';
    return at;
}

/* The inside of a string. */
static char *put_text(char *at, const char *text)
{
    static const char HEX[] = "0123456789abcdef";
    const uint8_t *bytes = (const uint8_t *)text, *end = bytes + strnlen(text, LONGEST_TEXT);
    while (bytes < end) {
        ucs4_t character;
        bytes += u8_mbtouc(&character, bytes, end - bytes);
        if (character < ' ' || character == '"' || character == '\\' || character == 0x7f) {
            at = stpcpy(at, "\\u00");
            *at++ = HEX[character >> 4];
            *at++ = HEX[character & 0xf];
        } else {
            at += u8_uctomb((uint8_t *)at, character, 4);
        }
    }
    return at;
}

/* An event, up to its last field but for the closing brace. */
static char *begin_event(char *at, const char *phase, const char *name, const struct timeline_waker *thread)
{
    at = stpcpy(stpcpy(stpcpy(stpcpy(at, ",\n{\"ph\":\""), phase), "\",\"cat\":\"sched\",\"name\":\""), name);
    return put_field(put_field(at, "\",\"pid\":", thread->pid), ",\"tid\":", thread->tid);
}

static char *put_name(char *at, const char *kind, const struct timeline_waker *thread)
{
    at = stpcpy(begin_event(at, "M", kind, thread), ",\"ts\":0,\"args\":{\"name\":\"");
    return stpcpy(put_text(at, thread->comm), "\"}}");
}

/* One stretch that is being written. */
struct traced_stretch {
    struct bs_trace_writer *writer;
    const struct bs_stretch *stretch;
    struct timeline_waker thread, waker;
};

static char *put_waker(char *at, const struct traced_stretch *traced)
{
    uint8_t ending = traced->stretch->ending;
    if (!traced->waker.tid && ending != ENDING_TIMER && ending != ENDING_INTERRUPT)
        return at;
    at = stpcpy(at, at[-1] == '{' ? "\"woken by\":\"" : ",\"woken by\":\"");
    if (traced->waker.tid)
        return stpcpy(put_field(put_text(at, traced->waker.comm), "/", traced->waker.tid), "\"");
    return stpcpy(at, ending == ENDING_TIMER ? "[timer]\"" : "[interrupt]\"");
}

static char *put_state(char *at, const struct traced_stretch *traced, enum offcpu_state state, uint64_t begin,
                       uint64_t end)
{
    static const char *const NAMES[OFFCPU_STATES] = {"running", "preempted", "queued", "sleeping",
                                                     "uninterruptible"};
    const struct bs_trace_writer *writer = traced->writer;
    const struct bs_stretch *stretch = traced->stretch;
    begin = MAX(begin, writer->from);
    end = MIN(end, writer->until);
    if (begin >= end)
        return at;
    at = begin_event(at, "X", stretch->ending == ENDING_UNSEEN ? "unseen switch" : NAMES[state],
                     &traced->thread);
    at = put_microseconds(put_microseconds(at, ",\"ts\":", begin - writer->from), ",\"dur\":", end - begin);
    at = stpcpy(at, ",\"args\":{");
    if (state == OFFCPU_RUNNING)
        return stpcpy(stretch->place == TIMELINE_NO_CPU ? at : put_field(at, "\"cpu\":", stretch->place),
                      "}}");
    const struct bs_table_labels *labels =
        bs_sample_index_own_labels(writer->index, traced->thread.tid, stretch, state);
    if (labels && labels->cause) {
        const char *cause = bs_sample_table_string(writer->index->table, labels->cause, NULL);
        at = stpcpy(put_text(stpcpy(at, "\"cause\":\""), cause), "\"");
    }
    return stpcpy(put_waker(at, traced), "}}");
}

static char *put_instant(char *at, const char *name, const struct timeline_waker *thread, uint64_t time)
{
    return stpcpy(put_microseconds(begin_event(at, "i", name, thread), ",\"ts\":", time), ",\"s\":\"t\"}");
}

/* The name of the arrow that leads to the stretch, or NULL. */
static const char *arrow_of(const struct traced_stretch *traced)
{
    const struct bs_stretch *wait = traced->stretch;
    if (wait->ending != ENDING_TARGET || !traced->waker.tid || wait->woken <= traced->writer->from ||
        wait->woken >= MIN(wait->end, traced->writer->until))
        return NULL;
    return wait->bucket == BUCKET_STARTING ? "fork" : "wake-up";
}

/*
 * Some readers bind each end of an arrow only to an event of the same time, and take them in the order of the
 * file. So an arrow starts at an instant that comes before the queued slice, and ends after that.
 */
static char *put_arrow_start(char *at, const struct traced_stretch *traced, const char *name)
{
    uint64_t time = traced->stretch->woken - 1 - traced->writer->from;
    at = put_instant(at, name, &traced->waker, time);
    at = put_microseconds(begin_event(at, "s", name, &traced->waker), ",\"ts\":", time);
    return stpcpy(put_field(at, ",\"id\":", ++traced->writer->flows), "}");
}

static char *put_arrow_end(char *at, const struct traced_stretch *traced, const char *name)
{
    uint64_t time = traced->stretch->woken - traced->writer->from;
    at = put_microseconds(begin_event(at, "f", name, &traced->thread), ",\"ts\":", time);
    return stpcpy(put_field(at, ",\"bp\":\"e\",\"id\":", traced->writer->flows), "}");
}

static char *put_stretch(char *at, struct bs_trace_writer *writer, const struct bs_thread_history *thread,
                         const struct bs_stretch *stretch)
{
    struct bs_history *history = writer->index->history;
    struct traced_stretch traced = {writer, stretch, bs_history_identity(history, thread->tid, stretch),
                                    bs_history_waker(history, stretch)};
    bool is_last = stretch + 1 == thread->stretches.items + thread->stretches.count;
    if (is_last || stretch->ending == ENDING_EXIT) {
        at = put_name(at, "thread_name", &traced.thread);
        if (traced.thread.pid == traced.thread.tid)
            at = put_name(at, "process_name", &traced.thread);
    }
    enum offcpu_state state = offcpu_state_of(stretch->bucket);
    at = put_state(at, &traced, state, stretch->begin, stretch->woken);
    const char *arrow = arrow_of(&traced);
    if (arrow)
        at = put_arrow_start(at, &traced, arrow);
    at = put_state(at, &traced, bs_bucket_blocks(stretch->bucket) ? OFFCPU_QUEUED : state, stretch->woken,
                   stretch->end);
    if (stretch->ending != ENDING_EXIT || stretch->end < writer->from || stretch->end > writer->until)
        return arrow ? put_arrow_end(at, &traced, arrow) : at;
    return put_instant(at, "exit", &traced.thread, stretch->end - writer->from);
}

int bs_trace_events_write(struct bs_trace_writer *writer, bs_bytes *bytes, struct bs_error *error)
{
    const struct bs_history *history = writer->index->history;
    if (bs_bytes_reserve(bytes, BATCH_BYTES + LONGEST_STRETCH, error) < 0)
        return -1;
    char *start = bytes->items + bytes->count, *at = start;
    while (writer->threads_done < history->threads.count && at - start < BATCH_BYTES) {
        const struct bs_thread_history *thread = &BS_HISTORY_THREADS(history)[writer->threads_done + 1];
        at = put_stretch(at, writer, thread, &thread->stretches.items[writer->stretches_done]);
        if (++writer->stretches_done == thread->stretches.count) {
            writer->threads_done++;
            writer->stretches_done = 0;
        }
    }
    bytes->count += at - start;
    return 0;
}
