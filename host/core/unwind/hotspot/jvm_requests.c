#include "core/unwind/hotspot/jvm_requests.h"

#include <stdio.h>
#include <string.h>

#include "core/symbols/proc.h"
#include "core/system/clock.h"

/* How many reads of memory one job may make. */
enum {
    FETCHES_FOR_CODE = 4096,
    FETCHES_FOR_TABLES = 1 << 16, /* of the layout, or of the threads */
};

struct jvm_request {
    struct bs_request request;
    struct jvm_question *question; /* for `finish` alone */
    struct bs_jvm_reader reader;
    enum bs_jvm_status status;
    pid_t pid;
    bool is_found, has_counters;
    struct bs_jvm_reading reading;
};

struct code_request {
    struct jvm_request common;
    struct bs_jvm_place place;
    struct bs_jvm_code code;
};

struct monitor_request {
    struct jvm_request common;
    uint64_t candidates[BS_JVM_MONITOR_CANDIDATES];
    struct bs_jvm_monitor monitor;
    struct bs_runtime_lock lock;
};

/* It lies on the stack of the one who asks, so a late answer must not touch it. */
struct jvm_question {
    struct bs_jvm *jvm;
    struct bs_walk *walk;
    enum bs_jvm_outcome outcome;
    void (*take_code)(void *context, const struct bs_jvm_code *code);
    void *context;
    uint64_t *monitor;
    struct bs_runtime_lock *lock;
};

/* It comes last, so that it covers all that was read. */
static void read_counters(struct jvm_request *asked)
{
    asked->reader.memory.fetches_left = FETCHES_FOR_CODE;
    asked->reading.from = bs_kernel_now();
    asked->has_counters = bs_jvm_counters_read(&asked->reader, &asked->reading.counters);
    asked->reading.until = bs_kernel_now();
}

static void run_catch_up(struct bs_job *job)
{
    struct jvm_request *asked = (struct jvm_request *)job;
    if (asked->status == JVM_NOT_READY)
        asked->status = bs_jvm_layout_read(&asked->reader.layout, &asked->reader.memory);
    else
        bs_jvm_layout_find_interpreter(&asked->reader.layout, &asked->reader.memory);
    if (asked->status == JVM_READY)
        read_counters(asked);
}

static void run_code(struct bs_job *job)
{
    struct code_request *asked = (struct code_request *)job;
    asked->common.is_found = bs_jvm_code_read(&asked->common.reader, &asked->place, &asked->code);
    read_counters(&asked->common);
}

static void run_monitor(struct bs_job *job)
{
    struct monitor_request *asked = (struct monitor_request *)job;
    asked->common.is_found = bs_jvm_monitor_read(&asked->common.reader, asked->candidates, &asked->monitor);
    read_counters(&asked->common);
    if (!asked->common.is_found)
        return;
    struct bs_runtime_lock *lock = &asked->lock;
    lock->read_at = asked->common.reading.from;
    snprintf(lock->name, sizeof(lock->name), "%.*s", (int)sizeof(lock->name) - 1, asked->monitor.class);
    if (asked->monitor.owner > 0)
        lock->holder = bs_proc_find_thread(asked->common.pid, asked->monitor.owner, lock->holder_comm);
}

/* Says whether it has found something. */
static bool take_answer(const struct jvm_request *answer)
{
    if (answer->request.is_late || !answer->request.has_run)
        return false;
    struct jvm_question *question = answer->question;
    struct bs_jvm *jvm = question->jvm;
    jvm->layout = answer->reader.layout;
    jvm->status = answer->status;
    if (!answer->has_counters)
        return false;
    bs_jvm_cycles_add(&jvm->cycles, &jvm->layout, &answer->reading);
    question->outcome = answer->is_found ? JVM_FOUND : JVM_NOT_FOUND;
    return answer->is_found;
}

static int finish_catch_up(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    take_answer((struct jvm_request *)request);
    return 0;
}

static int finish_code(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    const struct code_request *answer = (struct code_request *)request;
    if (take_answer(&answer->common))
        answer->common.question->take_code(answer->common.question->context, &answer->code);
    return 0;
}

static int finish_monitor(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    const struct monitor_request *answer = (struct monitor_request *)request;
    if (take_answer(&answer->common)) {
        *answer->common.question->monitor = answer->monitor.address;
        *answer->common.question->lock = answer->lock;
    }
    return 0;
}

/* A JVM that had gone after a stack was taken is not asked again for that stack. */
static void *begin(struct jvm_question *question, const struct bs_request_type *type, size_t fetches)
{
    struct bs_walk *walk = question->walk;
    struct bs_subject process = {BS_OF_PROCESS, (uint64_t)walk->space->pid, 0};
    if (question->jvm->failed_at > walk->stack->time)
        return NULL;
    struct jvm_request *asked = bs_requests_begin(&walk->spaces->requests, type, process, NULL);
    if (!asked)
        return NULL;
    asked->question = question;
    asked->pid = walk->space->pid;
    asked->reading.stack_time = walk->stack->time;
    asked->reading.age = walk->space->start_time ? time(NULL) - walk->space->start_time : 0;
    asked->status = question->jvm->status;
    asked->reader.layout = question->jvm->layout;
    bs_jvm_memory_begin(&asked->reader.memory, walk->space->tid, fetches);
    return asked;
}

static enum bs_jvm_outcome ask(struct jvm_question *question, struct jvm_request *asked)
{
    struct bs_requests *requests = &question->walk->spaces->requests;
    uint64_t misses = requests->misses, now = bs_kernel_now();
    struct bs_error never;
    bs_requests_make(requests, &asked->request, &never);
    if (question->outcome == JVM_UNANSWERED && requests->misses == misses)
        question->jvm->failed_at = now;
    return question->outcome;
}

void bs_jvm_catch_up(struct bs_jvm *jvm, struct bs_walk *walk)
{
    static const struct bs_request_type type = {sizeof(struct jvm_request), run_catch_up, finish_catch_up,
                                                NULL};
    if (jvm->status == JVM_UNKNOWN_VERSION || jvm->cycles.read_at >= walk->stack->time)
        return;
    struct jvm_question question = {.jvm = jvm, .walk = walk};
    struct jvm_request *asked = begin(&question, &type, FETCHES_FOR_TABLES);
    if (asked)
        ask(&question, asked);
}

enum bs_jvm_outcome bs_jvm_ask_code(struct bs_jvm *jvm, struct bs_walk *walk,
                                    const struct bs_jvm_place *place,
                                    void (*take)(void *context, const struct bs_jvm_code *code),
                                    void *context)
{
    static const struct bs_request_type type = {sizeof(struct code_request), run_code, finish_code, NULL};
    struct jvm_question question = {.jvm = jvm, .walk = walk, .take_code = take, .context = context};
    struct code_request *asked = begin(&question, &type, FETCHES_FOR_CODE);
    if (!asked)
        return JVM_UNANSWERED;
    asked->place = *place;
    return ask(&question, &asked->common);
}

enum bs_jvm_outcome bs_jvm_ask_monitor(struct bs_jvm *jvm, struct bs_walk *walk,
                                       const uint64_t candidates[BS_JVM_MONITOR_CANDIDATES],
                                       uint64_t *address, struct bs_runtime_lock *lock)
{
    static const struct bs_request_type type = {sizeof(struct monitor_request), run_monitor, finish_monitor,
                                                NULL};
    struct jvm_question question = {.jvm = jvm, .walk = walk, .monitor = address, .lock = lock};
    struct monitor_request *asked = begin(&question, &type, FETCHES_FOR_TABLES);
    if (!asked)
        return JVM_UNANSWERED;
    memcpy(asked->candidates, candidates, sizeof(asked->candidates));
    return ask(&question, &asked->common);
}
