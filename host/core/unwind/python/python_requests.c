#include "core/unwind/python/python_requests.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "core/symbols/proc.h"
#include "core/unwind/python/python_memory.h"

enum {
    MAX_KNOWN_THREADS = 2 * PYTHON_MAX_STATES
};

struct python_request {
    struct bs_request request;
    pid_t pid, tid;
    struct bs_python_memory memory;
    bool is_answered;
    /* For `finish` alone, and only if it is not late. */
    void (*take)(struct python_request *answer, void *into);
    void *into;

    struct python_program_key key;
    struct bs_python_known_thread known;

    uint64_t runs;
    struct bs_registers registers;
    struct bs_python_thread thread;
    BS_ARRAY(struct bs_python_known_thread) states;
    struct python_stack stack;

    struct python_frame frame;
    struct python_code *code;
};

struct bs_python_known_thread *bs_python_process_thread(struct bs_python_process *process, uint32_t id)
{
    if (process->threads.count >= MAX_KNOWN_THREADS) {
        bs_hash_table_free(&process->threads);
        process->threads = (struct bs_hash_table){0};
    }
    return bs_hash_table_add(&process->threads, &id, sizeof(id),
                             sizeof(struct bs_python_known_thread) - sizeof(id), SIZE_MAX);
}

static bool read_process(void *source, void *into, size_t size, uint64_t address)
{
    struct iovec ours = {into, size},
                 theirs = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    return process_vm_readv(((struct python_request *)source)->tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

static int finish(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    struct python_request *answer = (struct python_request *)request;
    if (request->has_run && !request->is_late)
        answer->take(answer, answer->into);
    return 0;
}

static void free_request(struct bs_job *job)
{
    struct python_request *request = (struct python_request *)job;
    free(request->states.items);
    free(request->code);
    free(request);
}

static struct python_request *begin(struct bs_requests *requests, pid_t pid, void (*run)(struct bs_job *job))
{
    struct bs_request_type type = {sizeof(struct python_request), run, finish, free_request};
    struct python_request *asked =
        bs_requests_begin(requests, &type, (struct bs_subject){BS_OF_PROCESS, (uint64_t)pid, 0}, NULL);
    if (asked) {
        asked->pid = pid;
        asked->memory = (struct bs_python_memory){.read = read_process, .source = asked};
    }
    return asked;
}

static void make(struct bs_requests *requests, struct python_request *asked,
                 void (*take)(struct python_request *answer, void *into), void *into)
{
    struct bs_error never;
    asked->take = take;
    asked->into = into;
    bs_requests_make(requests, &asked->request, &never);
}

static void read_key(struct bs_job *job)
{
    struct python_request *asked = (struct python_request *)job;
    struct bs_proc_landmarks found = bs_proc_landmarks(bs_proc_living_thread(asked->pid));
    asked->key = (struct python_program_key){found.start_code, found.end_code, found.start_stack};
}

static void take_key(struct python_request *answer, void *key)
{
    *(struct python_program_key *)key = answer->key;
}

bool bs_python_request_key(struct bs_requests *requests, pid_t pid, struct python_program_key *key)
{
    struct python_request *asked = begin(requests, pid, read_key);
    *key = (struct python_program_key){0};
    if (asked)
        make(requests, asked, take_key, key);
    return key->start_code && key->start_stack;
}

static void find_thread(struct bs_job *job)
{
    struct python_request *asked = (struct python_request *)job;
    asked->known.tid = bs_proc_find_thread(asked->pid, (pid_t)asked->known.id, asked->known.comm);
    asked->known.is_identified = true;
}

static void take_thread(struct python_request *answer, void *thread)
{
    *(struct bs_python_known_thread *)thread = answer->known;
}

void bs_python_request_thread(struct bs_requests *requests, pid_t pid, struct bs_python_known_thread *thread)
{
    struct python_request *asked = begin(requests, pid, find_thread);
    if (!asked)
        return;
    asked->known = *thread;
    make(requests, asked, take_thread, thread);
}

static void note_state(void *source, uint32_t id, uint64_t state)
{
    struct bs_error ignored;
    struct bs_python_known_thread *thread = BS_PUSH(&((struct python_request *)source)->states, &ignored);
    if (thread)
        *thread = (struct bs_python_known_thread){.id = id, .state = state};
}

static void read_thread_id(struct bs_job *job)
{
    struct python_request *asked = (struct python_request *)job;
    if (bs_proc_has_not_run(asked->tid, asked->runs, &asked->registers))
        asked->thread.id = (uint32_t)bs_proc_own_tid(asked->tid);
}

static void take_thread_id(struct python_request *answer, void *id)
{
    *(uint32_t *)id = answer->thread.id;
}

static void read_stack(struct bs_job *job)
{
    struct python_request *asked = (struct python_request *)job;
    bs_python_memory_stack(&asked->memory, asked->thread, &asked->stack, note_state);
    asked->is_answered = bs_proc_has_not_run(asked->tid, asked->runs, &asked->registers);
}

struct stack_answer {
    struct bs_python_process *process;
    struct python_stack *stack;
    bool is_taken;
};

/* One search passes the states of many threads, whose own turns then need none. */
static void take_stack(struct python_request *answer, void *context)
{
    struct stack_answer *into = context;
    for (size_t i = 0; i < answer->states.count; i++) {
        struct bs_python_known_thread *thread =
            bs_python_process_thread(into->process, answer->states.items[i].id);
        if (thread)
            thread->state = answer->states.items[i].state;
    }
    if ((into->is_taken = answer->is_answered))
        *into->stack = answer->stack;
}

static struct python_request *begin_for_thread(struct bs_requests *requests,
                                               const struct bs_user_stack *taken,
                                               void (*run)(struct bs_job *job))
{
    struct python_request *asked = begin(requests, taken->pid, run);
    if (asked) {
        asked->tid = taken->tid;
        asked->runs = taken->runs;
        asked->registers = taken->registers;
    }
    return asked;
}

bool bs_python_request_stack(struct bs_requests *requests, struct bs_python_process *process,
                             const struct bs_user_stack *taken, struct python_stack *stack)
{
    uint32_t id = 0;
    struct python_request *asked = begin_for_thread(requests, taken, read_thread_id);
    if (asked)
        make(requests, asked, take_thread_id, &id);
    if (!id || !(asked = begin_for_thread(requests, taken, read_stack)))
        return false;
    const struct bs_python_known_thread *known = bs_python_process_thread(process, id);
    asked->memory.program = process->program;
    asked->thread = (struct bs_python_thread){id, taken->tid == taken->pid, known ? known->state : 0};
    struct stack_answer answer = {process, stack, false};
    make(requests, asked, take_stack, &answer);
    return answer.is_taken;
}

static void read_code(struct bs_job *job)
{
    struct python_request *asked = (struct python_request *)job;
    if (!(asked->code = malloc(sizeof(*asked->code) + PYTHON_LINES_BYTES)))
        return;
    asked->is_answered = bs_python_memory_code(&asked->memory, &asked->frame, asked->code);
    /* The thread may have ended since. */
    if (!asked->is_answered && (asked->tid = bs_proc_living_thread(asked->pid)))
        asked->is_answered = bs_python_memory_code(&asked->memory, &asked->frame, asked->code);
}

static void take_code(struct python_request *answer, void *functions)
{
    struct bs_python_function *function =
        bs_python_functions_add(functions, answer->frame.id, answer->is_answered ? answer->code : NULL,
                                sizeof(*answer->code) + PYTHON_LINES_BYTES);
    if (function)
        function->was_read = true;
}

void bs_python_request_function(struct bs_requests *requests, const struct bs_python_process *process,
                                pid_t tid, const struct python_frame *frame,
                                struct bs_python_functions *functions)
{
    struct python_request *asked = begin(requests, process->pid, read_code);
    if (!asked)
        return;
    asked->tid = tid;
    asked->memory.program = process->program;
    asked->frame = *frame;
    make(requests, asked, take_code, functions);
}
