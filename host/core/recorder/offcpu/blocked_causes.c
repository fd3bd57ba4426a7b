#include "core/recorder/offcpu/blocked_causes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/recorder/offcpu/blocked_text.h"
#include "core/recorder/offcpu/system_calls.h"
#include "core/system/clock.h"

enum {
    MAX_OF_KIND = 1000,
    MAX_OF_LONG_WAITS = 20000,
    LONG_WAIT_NS = 40 * 1000 * 1000,
    LOCK_FRAMES = 3, /* the innermost, which tell what made a futex call */
};

/* It is allocated only up to the end of the subject's text. */
struct bs_blocked_wait {
    uint64_t wait, seen_at;
    bool is_from_beginning;
    uint64_t holder_read_at; /* if that was later than the record, or else 0 */
    struct offcpu_cause cause;
    struct offcpu_subject subject;
};

void bs_blocked_causes_init(struct bs_blocked_causes *causes, struct bs_thread_table *threads)
{
    causes->threads = threads;
    bs_system_calls_name(causes->calls);
}

void bs_blocked_causes_clear(struct bs_blocked_causes *causes)
{
    bs_other_ends_clear(&causes->ends);
}

void bs_blocked_causes_renew(struct bs_blocked_causes *causes)
{
    memset(causes->of_kind, 0, sizeof(causes->of_kind));
    causes->of_long_waits = 0;
}

/* Words can look like a lock of glibc by chance. The stack shows if the call came from something else. */
static bool is_other_futex(const struct bs_sample_table *table, uint32_t stack, enum offcpu_futex futex)
{
    for (int depth = 0; stack && depth < LOCK_FRAMES; depth++, stack = BS_TABLE_STACKS(table)[stack].caller) {
        uint32_t id = BS_TABLE_FRAMES(table)[BS_TABLE_STACKS(table)[stack].frame].name;
        const char *name = id ? bs_sample_table_string(table, id, NULL) : "";
        if (!strcmp(name, "syscall") || (futex == FUTEX_OF_TIMED_LOCK && strstr(name, "pthread_cond_")))
            return true;
    }
    return false;
}

static void name_futex(struct bs_blocked_wait *wait, struct bs_symbolizer *symbolizer, uint32_t pid)
{
    struct bs_variable variable =
        bs_symbolizer_variable(symbolizer, (pid_t)pid, wait->cause.detail, wait->seen_at);
    if (!variable.name)
        return;
    char *text = wait->subject.text;
    int room = (int)(sizeof(wait->subject.text) - sizeof("+0xffffffffffffffff"));
    int length = sprintf(text, "%.*s", room, variable.name);
    if (variable.offset)
        sprintf(text + length, "+0x%" PRIx64, variable.offset);
    wait->subject.type = SUBJECT_SYMBOL;
}

static void describe_lock(struct bs_blocked_wait *wait, const struct bs_runtime_lock *lock, uint32_t pid)
{
    wait->cause.number = FUTEX_OF_RUNTIME;
    snprintf(wait->subject.text, sizeof(wait->subject.text), "%s%s%s", lock->kind, lock->name[0] ? " " : "",
             lock->name);
    wait->cause.holder = (struct offcpu_holder){.pid = lock->holder ? pid : 0, .tid = (uint32_t)lock->holder};
    memcpy(wait->cause.holder.comm, lock->holder_comm, sizeof(lock->holder_comm));
    wait->holder_read_at = lock->read_at;
}

static struct bs_blocked_wait *kept_for(const struct bs_thread *thread, uint64_t wait)
{
    return thread->blocked && thread->blocked->wait == wait ? thread->blocked : NULL;
}

void bs_blocked_causes_note(struct bs_blocked_causes *causes, struct bs_symbolizer *symbolizer,
                            struct bs_thread *thread, const struct offcpu_record *record, uint32_t user)
{
    /* A scan may come after the wake-up, when there is nothing left to see. */
    const struct bs_blocked_wait *earlier = kept_for(thread, record->wait);
    bool was_unwound = user && !record->is_unreadable;
    const struct bs_runtime_lock *lock =
        record->blocked.kind == CAUSE_FUTEX && was_unwound ? bs_symbolizer_lock(symbolizer) : NULL;
    bool has_holder =
        lock ? lock->holder && !(earlier && earlier->cause.holder.pid) : record->blocked.holder.pid;
    if (record->blocked.kind == CAUSE_NONE || (earlier && earlier->is_from_beginning && !has_holder))
        return;
    struct bs_blocked_wait wait = {record->wait, record->time, record->kind == RECORD_BEGIN,
                                   .cause = record->blocked, .subject = record->subject};
    if (lock) {
        describe_lock(&wait, lock, record->thread.pid);
    } else if (wait.cause.kind == CAUSE_FUTEX) {
        bool is_inferred = wait.cause.number == FUTEX_OF_LOCK || wait.cause.number == FUTEX_OF_TIMED_LOCK;
        if (is_inferred && wait.cause.holder.pid &&
            is_other_futex(causes->threads->profile->table->samples, user, wait.cause.number))
            wait.cause.holder = (struct offcpu_holder){0};
        name_futex(&wait, symbolizer, record->thread.pid);
    }
    if (wait.subject.other_end)
        bs_other_ends_ask(&causes->ends, wait.subject.other_end, record->time);
    size_t size = offsetof(struct bs_blocked_wait, subject.text) +
                  strnlen(wait.subject.text, sizeof(wait.subject.text) - 1) + 1;
    free(thread->blocked);
    if ((thread->blocked = malloc(size)))
        memcpy(thread->blocked, &wait, size);
}

void bs_blocked_causes_split(struct bs_thread *thread, struct bs_thread *earlier,
                             const struct offcpu_record *record)
{
    if (!earlier || earlier == thread || !kept_for(earlier, record->wait - 2))
        return;
    free(thread->blocked);
    thread->blocked = earlier->blocked;
    thread->blocked->wait = record->wait;
    earlier->blocked = NULL;
}

/* Each new cause makes new rows in the table. So beyond the limits, a new one has only its kind. */
static struct bs_cause intern(struct bs_blocked_causes *causes, const struct offcpu_cause *cause,
                              const struct offcpu_subject *subject, bool is_long)
{
    struct bs_blocked_text text;
    bs_blocked_text_write(&text, causes->calls, cause, subject);
    struct bs_sample_table *table = causes->threads->profile->table->samples;
    uint32_t *of_kind = &causes->of_kind[bs_hash_bytes(text.bytes, text.kind_length) % BS_CAUSE_GROUPS];
    uint32_t *used = *of_kind < MAX_OF_KIND                                 ? of_kind
                     : is_long && causes->of_long_waits < MAX_OF_LONG_WAITS ? &causes->of_long_waits
                                                                            : NULL;
    uint32_t id = bs_cause_text_counted(table, text.bytes, text.length, used);
    if (!id)
        return (struct bs_cause){.text = bs_sample_table_intern_string(table, text.bytes, text.kind_length)};
    return (struct bs_cause){id, cause->holder.pid, cause->holder.tid};
}

static struct bs_cause settle(struct bs_blocked_causes *causes, struct bs_thread *thread, bool is_long)
{
    struct bs_blocked_wait *wait = thread->blocked;
    if (wait->subject.other_end) {
        struct offcpu_holder holder =
            bs_other_ends_find(&causes->ends, wait->subject.other_end, thread->id.pid, wait->seen_at);
        wait->cause.holder = holder.pid ? holder : wait->cause.holder;
    }
    struct bs_cause cause = intern(causes, &wait->cause, &wait->subject, is_long);
    if (thread->begin.wait == wait->wait)
        thread->begin.causes.blocked = cause;
    if (thread->scan.wait == wait->wait)
        thread->scan.causes.blocked = cause;
    return cause;
}

struct bs_cause bs_blocked_causes_end(struct bs_blocked_causes *causes, struct bs_thread *thread,
                                      const struct offcpu_record *record)
{
    static const struct offcpu_subject no_subject;
    if (record->blocked.kind == CAUSE_NONE)
        return (struct bs_cause){0};
    bool is_long = record->length.time >= LONG_WAIT_NS;
    struct bs_blocked_wait *wait = kept_for(thread, record->wait);
    if (!wait)
        return intern(causes, &record->blocked, &no_subject, is_long);
    if (wait->cause.kind == CAUSE_CHILD && record->blocked.holder.pid)
        wait->cause = record->blocked;
    /* Whoever had the lock after the wait did not cause it. */
    if (wait->holder_read_at > record->time && !record->goes_on)
        wait->cause.holder = (struct offcpu_holder){0};
    struct bs_cause cause = settle(causes, thread, is_long);
    if (!record->goes_on) {
        free(thread->blocked);
        thread->blocked = NULL;
    }
    return cause;
}

int bs_blocked_causes_snapshot(struct bs_blocked_causes *causes, struct bs_probes *probes,
                               struct bs_error *error)
{
    struct bs_thread *thread;
    uint64_t now = bs_kernel_now();
    BS_HASH_TABLE_FOR_EACH (&causes->threads->by_serial, thread)
        if (thread->blocked && thread->blocked->subject.other_end)
            bs_other_ends_ask(&causes->ends, thread->blocked->subject.other_end, now);
    int result = bs_other_ends_search(&causes->ends, probes, true, error);
    BS_HASH_TABLE_FOR_EACH (&causes->threads->by_serial, thread)
        if (thread->blocked)
            settle(causes, thread, true);
    return result;
}
