#include "core/system/worker.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/system/descriptors.h"

enum {
    SECOND = 1000000000,
    /* This outweighs 28 ordinary threads on the same CPU. */
    NICE = -15,
};

struct worker_call {
    bs_call *function;
    void *context;
    struct bs_error *error;
    int result;
};

struct bs_worker {
    const char *name;
    pid_t pid;
    pthread_t thread;
    int wakeups;
    struct worker_call *call; /* that waits to be run; atomic */
    sem_t called;
    struct bs_rounds rounds;
    bool is_closing;
};

/* On Linux these calls change one thread, not its process. Without privilege they fail, which is no error. */
static void raise_own_priority(void)
{
    int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    int nice = getpriority(PRIO_PROCESS, 0);
    if (nice <= 0 && nice > NICE)
        setpriority(PRIO_PROCESS, 0, NICE);
}

static void await_work(struct bs_worker *worker, uint64_t delay)
{
    struct pollfd polled[1 + BS_WORKER_DESCRIPTORS] = {{.fd = worker->wakeups, .events = POLLIN}};
    for (size_t i = 0; i < worker->rounds.descriptor_count; i++)
        polled[1 + i] = (struct pollfd){.fd = worker->rounds.descriptors[i], .events = POLLIN};
    struct timespec timeout = {(time_t)(delay / SECOND), (long)(delay % SECOND)};
    ppoll(polled, 1 + worker->rounds.descriptor_count, delay == BS_NO_ROUND_DUE ? NULL : &timeout, NULL);
    if (polled[0].revents)
        eventfd_read(worker->wakeups, &(eventfd_t){0});
}

static void *work(void *argument)
{
    struct bs_worker *worker = argument;
    prctl(PR_SET_NAME, worker->name);
    raise_own_priority();
    while (!worker->is_closing) {
        await_work(worker,
                   worker->rounds.round ? worker->rounds.round(worker->rounds.context) : BS_NO_ROUND_DUE);
        struct worker_call *call = __atomic_exchange_n(&worker->call, NULL, __ATOMIC_ACQUIRE);
        if (call) {
            call->result = call->function(call->context, call->error);
            sem_post(&worker->called);
        }
    }
    return NULL;
}

/* A thread inherits its mask, so no signal can reach it before it would have blocked that itself. */
static int start_thread(struct bs_worker *worker)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&worker->thread, NULL, work, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

struct bs_worker *bs_worker_open(const char *name, struct bs_error *error)
{
    struct bs_worker *worker = malloc(sizeof(*worker));
    if (!worker) {
        bs_fail_memory(error);
        return NULL;
    }
    *worker = (struct bs_worker){.name = name, .pid = getpid(), .wakeups = eventfd(0, EFD_CLOEXEC)};
    sem_init(&worker->called, 0, 0);
    int code = worker->wakeups < 0 ? errno : start_thread(worker);
    if (!code)
        return worker;
    bs_fail_errno(error, code, "cannot start a thread");
    bs_close(&worker->wakeups);
    free(worker);
    return NULL;
}

bool bs_worker_was_forked(const struct bs_worker *worker)
{
    return getpid() != worker->pid;
}

void bs_worker_wake(struct bs_worker *worker)
{
    eventfd_write(worker->wakeups, 1);
}

int bs_worker_call(struct bs_worker *worker, bs_call *call, void *context, struct bs_error *error)
{
    if (bs_worker_was_forked(worker))
        return bs_fail(error, BS_UNSUPPORTED,
                       "the session belongs to the process that this one was forked from");
    if (pthread_equal(pthread_self(), worker->thread))
        return call(context, error);
    struct worker_call pending = {call, context, error, 0};
    __atomic_store_n(&worker->call, &pending, __ATOMIC_RELEASE);
    bs_worker_wake(worker);
    while (sem_wait(&worker->called) < 0)
        continue;
    return pending.result;
}

struct new_rounds {
    struct bs_worker *worker;
    const struct bs_rounds *rounds;
};

static int set_rounds(void *context, struct bs_error *error)
{
    (void)error;
    struct new_rounds *change = context;
    change->worker->rounds = *change->rounds;
    return 0;
}

void bs_worker_set_rounds(struct bs_worker *worker, const struct bs_rounds *rounds)
{
    struct bs_error ignored;
    bs_worker_call(worker, set_rounds, &(struct new_rounds){worker, rounds}, &ignored);
}

static int begin_closing(void *context, struct bs_error *error)
{
    (void)error;
    ((struct bs_worker *)context)->is_closing = true;
    return 0;
}

void bs_worker_close(struct bs_worker *worker)
{
    struct bs_error forked;
    if (!worker)
        return;
    if (bs_worker_call(worker, begin_closing, worker, &forked) == 0)
        pthread_join(worker->thread, NULL);
    bs_close(&worker->wakeups);
    free(worker);
}
