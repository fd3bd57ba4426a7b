#include "core/system/readers.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/system/clock.h"
#include "core/system/reader_process.h"

/*
 * Waiting for blocked readers draws on a budget, which refills with time. One job may use two thirds of what
 * is left, so a hundred stalls in a row cost little more than two. All are in milliseconds.
 */
#define FULL_BUDGET 600.0
#define REFILL_PER_SECOND 200.0
#define SHARE_OF_ONE_JOB (2.0 / 3)
#define LEAST_PATIENCE 1.0
/* A reader that is blocked but has also run is reading a cold file, which deserves more time. */
#define WEIGHT_WITH_PROGRESS 0.125

enum {
    LONGEST_SLICE = 16,
    MAX_STUCK = 256,
};

struct bs_readers {
    struct bs_reader *idle; /* or NULL */
    pthread_t starter;      /* whose nice value that one has */
    struct bs_reader *stuck[MAX_STUCK];
    size_t stuck_count;
    double budget, refilled;
};

struct bs_readers *bs_readers_open(struct bs_error *error)
{
    struct bs_readers *readers = calloc(1, sizeof(*readers));
    if (readers)
        readers->budget = FULL_BUDGET;
    else
        bs_fail_memory(error);
    return readers;
}

void bs_readers_close(struct bs_readers *readers)
{
    if (!readers)
        return;
    bs_reader_stop(readers->idle);
    for (size_t i = 0; i < readers->stuck_count; i++)
        bs_reader_stop(readers->stuck[i]);
    free(readers);
}

static double patience(struct bs_readers *readers)
{
    double now = (double)bs_kernel_now() / 1e9;
    readers->budget = MIN(FULL_BUDGET, readers->budget + (now - readers->refilled) * REFILL_PER_SECOND);
    readers->refilled = now;
    return MAX(LEAST_PATIENCE, readers->budget * SHARE_OF_ONE_JOB);
}

/* Counts the time that it asks for, not the time that passes, so that our own wait for a CPU is left out. */
static bool await(struct bs_readers *readers, const struct bs_reader *reader)
{
    double allowed = patience(readers), spent = 0;
    uint64_t cpu_time = 0;
    for (int slice = 1; spent < allowed && !bs_reader_wait(reader, slice);) {
        uint64_t before = cpu_time;
        cpu_time = bs_reader_cpu_time(reader);
        if (!bs_reader_is_runnable(reader))
            spent += cpu_time > before ? slice * WEIGHT_WITH_PROGRESS : slice;
        slice = (int)MAX(1, MIN(allowed - spent, MIN(2 * slice, LONGEST_SLICE)));
    }
    readers->budget = MAX(0, readers->budget - spent);
    return bs_reader_is_done(reader);
}

int bs_readers_prepare(struct bs_readers *readers, struct bs_error *error)
{
    bs_reader_stop(readers->idle);
    readers->starter = pthread_self();
    readers->idle = bs_reader_start(error);
    return readers->idle ? 0 : -1;
}

static int hand_over(struct bs_readers *readers, struct bs_job *job, struct bs_error *error)
{
    if (readers->idle && pthread_equal(readers->starter, pthread_self())) {
        int result = bs_reader_give(readers->idle, job, error);
        if (result == 0 || error->code != EPIPE)
            return result;
    }
    return bs_readers_prepare(readers, error) < 0 ? -1 : bs_reader_give(readers->idle, job, error);
}

enum bs_job_outcome bs_readers_run(struct bs_readers *readers, struct bs_job *job, struct bs_error *error)
{
    if (readers->stuck_count == MAX_STUCK)
        return BS_JOB_REFUSED;
    if (hand_over(readers, job, error) < 0)
        return BS_JOB_FAILED;
    if (await(readers, readers->idle)) {
        bs_reader_take(readers->idle);
        return BS_JOB_DONE;
    }
    readers->stuck[readers->stuck_count++] = readers->idle;
    readers->idle = NULL;
    return BS_JOB_LATE;
}

struct bs_job *bs_readers_take_late(struct bs_readers *readers)
{
    for (size_t i = 0; i < readers->stuck_count; i++) {
        struct bs_reader *reader = readers->stuck[i];
        if (!bs_reader_is_done(reader))
            continue;
        struct bs_job *job = bs_reader_take(reader);
        readers->stuck[i] = readers->stuck[--readers->stuck_count];
        bs_reader_stop(reader);
        return job;
    }
    return NULL;
}
