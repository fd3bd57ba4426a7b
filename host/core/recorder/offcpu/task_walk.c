#include "core/recorder/offcpu/task_walk.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

#include "core/bpf/task_iterator.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"
#include "core/system/readers.h"
#include "core/system/wait.h"

enum {
    BATCHES_PER_JOB = 16,
    /* Opening an iterator for one process costs about as much as passing over this many tasks. */
    TASKS_PER_ITERATOR = 50,
    /* The walk did not reach every thread of a process. */
    CUT_SHORT = BS_WALK_GOES_ON + 1
};

/* Reads the iterator in `lent[0]`, until that ends or `items` is full. */
struct iterator_job {
    struct bs_job job;
    size_t size;
    int failure; /* an errno */
    bool has_ended;
    bool is_timed;
    double seconds; /* of CPU time */
    uint64_t items[];
};

struct bs_task_walker {
    volatile struct offcpu_walks *shared;
    struct bs_readers *readers;
    struct iterator_job *job; /* NULL after one was abandoned */
    uint64_t all_tasks;       /* as of the last walk over all of them */
    size_t count;
    uint32_t pids[OFFCPU_LISTED];
};

static void read_items(struct bs_job *base)
{
    struct iterator_job *job = (struct iterator_job *)base;
    size_t batch = bs_task_iterator_batch_bytes();
    ssize_t size = 1;
    double before = job->is_timed ? bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID) : 0;
    for (job->size = 0; size > 0 && job->size + batch <= BATCHES_PER_JOB * batch;) {
        size = bs_task_iterator_read(base->lent[0], (char *)job->items + job->size, batch);
        job->size += size > 0 ? size : 0;
    }
    job->failure = size < 0 ? errno : 0;
    job->has_ended = size == 0;
    job->seconds = job->is_timed ? bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID) - before : 0;
}

static void free_job(struct bs_job *job)
{
    free(job);
}

struct bs_task_walker *bs_task_walker_open(volatile struct offcpu_walks *shared, struct bs_error *error)
{
    struct bs_task_walker *walker = calloc(1, sizeof(*walker));
    if (!walker) {
        bs_fail_memory(error);
        return NULL;
    }
    walker->shared = shared;
    if ((walker->readers = bs_readers_open(error)))
        return walker;
    free(walker);
    return NULL;
}

void bs_task_walker_close(struct bs_task_walker *walker)
{
    if (!walker)
        return;
    bs_readers_close(walker->readers);
    free(walker->job);
    free(walker);
}

/* A machine that has run out of processes is worth recording, so that costs only user stacks. */
static bool run_in_reader(struct bs_task_walker *walker)
{
    struct bs_error ignored;
    for (struct bs_job *late; (late = bs_readers_take_late(walker->readers));)
        bs_job_free(late);
    enum bs_job_outcome outcome = bs_readers_run(walker->readers, &walker->job->job, &ignored);
    if (outcome == BS_JOB_LATE) {
        walker->job = NULL;
        walker->shared->iterator++;
    }
    return outcome == BS_JOB_DONE;
}

int bs_task_walker_read(struct bs_task_walker *walker, const struct bs_task_walk *walk, int iterator,
                        struct bs_error *error)
{
    size_t bytes = sizeof(*walker->job) + BATCHES_PER_JOB * bs_task_iterator_batch_bytes();
    if (!walker->job && !(walker->job = malloc(bytes)))
        return bs_fail_memory(error);
    struct iterator_job *job = walker->job;
    *job = (struct iterator_job){.job = BS_JOB(read_items, free_job), .is_timed = walk->cost};
    job->job.lent[0] = iterator;
    if (!walk->may_block)
        read_items(&job->job);
    else if (!run_in_reader(walker))
        return BS_WALK_ABANDONED;
    if (walk->cost)
        *walk->cost += (uint64_t)(job->seconds * 1e9);
    if (job->failure)
        return bs_fail_errno(error, job->failure, "cannot iterate over the tasks");
    if (job->size && walk->handle && walk->handle(walk->context, job->items, job->size, error) < 0)
        return -1;
    return job->has_ended ? 0 : BS_WALK_GOES_ON;
}

/* `process` is 0 for every task. */
static int iterate(struct bs_task_walker *walker, const struct bs_task_walk *walk, uint32_t process,
                   struct bs_error *error)
{
    volatile struct offcpu_walks *shared = walker->shared;
    shared->is_by_process = process;
    shared->has_more_threads = false;
    shared->visited = 0;
    int iterator = bs_task_iterator_open(walk->program, (pid_t)process);
    /* Kernels before 6.1 have no room for a process's id in the request. */
    if (iterator < 0 && process && errno == E2BIG)
        return CUT_SHORT;
    if (iterator < 0)
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot iterate over the tasks");
    int result;
    do
        result = bs_task_walker_read(walker, walk, iterator, error);
    while (result == BS_WALK_GOES_ON);
    bs_close(&iterator);
    if (result == 0 && !process)
        walker->all_tasks = shared->visited;
    return result == 0 && shared->has_more_threads ? CUT_SHORT : result;
}

/* Returns whether the list had every process. */
static bool take_list(struct bs_task_walker *walker, volatile struct offcpu_process_list *list)
{
    bool is_incomplete = __atomic_exchange_n(&list->is_incomplete, false, __ATOMIC_SEQ_CST);
    walker->count = 0;
    for (size_t i = 0; i < OFFCPU_LISTED; i++)
        if (list->pids[i])
            walker->pids[walker->count++] = __atomic_exchange_n(&list->pids[i], 0, __ATOMIC_SEQ_CST);
    return !is_incomplete;
}

static int walk_list(struct bs_task_walker *walker, const struct bs_task_walk *walk, struct bs_error *error)
{
    if (!take_list(walker, walk->list) || walker->count > 1 + walker->all_tasks / TASKS_PER_ITERATOR)
        return CUT_SHORT;
    int result = 0;
    for (size_t i = 0; result == 0 && i < walker->count; i++)
        result = iterate(walker, walk, walker->pids[i], error);
    return result;
}

int bs_task_walker_run(struct bs_task_walker *walker, const struct bs_task_walk *walk, struct bs_error *error)
{
    int result = walk->list ? walk_list(walker, walk, error) : CUT_SHORT;
    if (result == CUT_SHORT)
        result = iterate(walker, walk, 0, error);
    if (result != 0 && walk->list)
        walk->list->is_incomplete = true;
    return result;
}
