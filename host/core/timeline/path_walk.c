#include "core/timeline/path_walk.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    /* Threads that wait for one another, at one moment. */
    LONGEST_CHAIN = 32,
    /* A thread restarts a wait if it runs for less than this, or than a part of the wait, before the next. */
    RESTART_NANOSECONDS = 1000000,
    RESTART_DIVISOR = 10,
    /* These only bound the work. */
    MOST_STRETCHES_IN_RESTART = 32,
    MOST_RESTARTS_AHEAD = 1024,
    MOST_PASSES = 32,
};

/* The walk's place on one thread. */
struct path_place {
    const struct bs_thread_history *thread;
    uint64_t floor;                         /* where the walk returns to the place before, or ends */
    const struct bs_stretch *passed, *last; /* the wait that it last went through, and its last restart */
};

struct walker {
    const struct bs_sample_index *index;
    struct bs_id_set threaded; /* the pids that have had several threads */
    uint64_t *involved_at;     /* by thread: since when it has worked for the path's own, or UINT64_MAX */
    bs_step_handler *handle;
    void *context;

    uint64_t time;
    struct path_place places[LONGEST_CHAIN], *place;
    uint32_t left[LONGEST_CHAIN]; /* the threads that it has left at this moment */
    size_t left_count;
};

static const struct bs_id_shape PID = {sizeof(uint64_t), sizeof(uint64_t)};

/* The last stretch that begins before `time`, or NULL. */
static const struct bs_stretch *stretch_before(const struct bs_thread_history *thread, uint64_t time)
{
    size_t count = bs_history_count_before(thread, time);
    return count ? &thread->stretches.items[count - 1] : NULL;
}

/* Moves back to `begin`. A step has the walk's thread and times. */
static int take_step(struct walker *walker, uint64_t begin, struct bs_path_step step, struct bs_error *error)
{
    step.tid = walker->place->thread->tid;
    step.serial = step.stretch ? step.stretch->serial : step.serial;
    step.begin = MAX(begin, walker->place->floor);
    step.end = walker->time;
    if (step.begin >= step.end)
        return 0;
    walker->time = step.begin;
    walker->left_count = 0;
    return walker->handle(walker->context, &step, error);
}

/* The thread that the walk can go on with, unless that is not recorded now or would close a circle. */
static const struct bs_thread_history *leave_for(struct walker *walker, uint32_t tid)
{
    struct bs_history *history = walker->index->history;
    uint32_t id = bs_history_thread(history, tid), own = walker->place->thread->tid;
    const struct bs_thread_history *thread = id ? &BS_HISTORY_THREADS(history)[id] : NULL;
    const struct bs_stretch *stretch = thread ? stretch_before(thread, walker->time) : NULL;
    if (!stretch || stretch->end < walker->time || tid == own || walker->left_count == LONGEST_CHAIN)
        return NULL;
    for (size_t i = 0; i < walker->left_count; i++)
        if (walker->left[i] == tid)
            return NULL;
    walker->left[walker->left_count++] = own;
    return thread;
}

/* Goes to another thread until the wait's beginning, and then comes back. */
static bool visit(struct walker *walker, uint32_t tid, const struct bs_stretch *wait)
{
    if (walker->time <= wait->begin || walker->place == &walker->places[LONGEST_CHAIN - 1])
        return false;
    const struct bs_thread_history *thread = leave_for(walker, tid);
    uint64_t floor = MAX(wait->begin, walker->place->floor);
    if (thread)
        *++walker->place = (struct path_place){.thread = thread, .floor = floor};
    return thread;
}

static bool is_involved(const struct walker *walker, uint32_t tid, uint64_t time)
{
    uint32_t id = bs_history_thread(walker->index->history, tid);
    return id && walker->involved_at[id] <= time;
}

/* `last` ended `wait` for good. The past of a thread that is not involved would never lead to the start. */
static bool follow_waker(struct walker *walker, const struct bs_stretch *wait, const struct bs_stretch *last)
{
    if (last->ending != ENDING_TARGET)
        return false;
    if (walker->place == walker->places && !is_involved(walker, last->waker, walker->time))
        return visit(walker, last->waker, wait);
    const struct bs_thread_history *waker = leave_for(walker, last->waker);
    if (waker)
        *walker->place = (struct path_place){.thread = waker, .floor = walker->place->floor};
    return waker;
}

/* Nothing says that the holder ended the wait, so it has the path only for as long as the wait lasted. */
static bool follow_holder(struct walker *walker, const struct bs_stretch *wait)
{
    const struct bs_table_labels *labels = bs_sample_index_own_labels(
        walker->index, walker->place->thread->tid, wait, offcpu_state_of(wait->bucket));
    if (!labels)
        return false;
    uint32_t tid = labels->holder_tid;
    if (!tid && !bs_id_set_find(&walker->threaded, PID, &(uint64_t){labels->holder_pid}))
        tid = labels->holder_pid;
    return tid && visit(walker, tid, wait);
}

static bool may_have_timed_out(const struct bs_stretch *wait)
{
    return wait->ending == ENDING_TIMER || wait->ending == ENDING_OPEN || wait->ending == ENDING_PLAIN;
}

/* The thread's next wait, if that only goes on with this one after a timeout; or NULL. */
static const struct bs_stretch *restart_of(const struct bs_thread_history *thread,
                                           const struct bs_stretch *wait)
{
    const struct bs_stretch *end = thread->stretches.items + thread->stretches.count;
    uint64_t ran = 0,
             most = MAX((wait->woken - wait->begin) / RESTART_DIVISOR, (uint64_t)RESTART_NANOSECONDS);
    if (!may_have_timed_out(wait))
        return NULL;
    for (const struct bs_stretch *next = wait + 1; next < end && next - wait <= MOST_STRETCHES_IN_RESTART;
         next++) {
        /* The call site of a wait that began before the recording is known only by its bucket. */
        if (bs_bucket_blocks(next->bucket))
            return ran <= most && next->bucket == wait->bucket && (next->place == wait->place || !wait->place)
                       ? next
                       : NULL;
        ran += next->bucket == BUCKET_RUNNING ? next->end - next->begin : 0;
    }
    return NULL;
}

static bool is_restart(const struct bs_thread_history *thread, const struct bs_stretch *wait)
{
    for (const struct bs_stretch *earlier = wait;
         earlier > thread->stretches.items && wait - earlier < MOST_STRETCHES_IN_RESTART;)
        if (bs_bucket_blocks((--earlier)->bucket))
            return restart_of(thread, earlier) == wait;
    return false;
}

/*
 * The wait whose waker ended this one for good. If the walk came to the thread after a timeout and before
 * the next wait, the thread did something there that mattered, so that timeout is what it waited for.
 */
static const struct bs_stretch *last_restart(const struct walker *walker, const struct bs_stretch *wait)
{
    const struct path_place *place = walker->place;
    const struct bs_stretch *next = restart_of(place->thread, wait);
    if (next && next == place->passed)
        return place->last;
    if (walker->time >= wait->woken)
        return wait;
    for (int count = 0; next && count < MOST_RESTARTS_AHEAD; count++) {
        wait = next;
        next = restart_of(place->thread, wait);
    }
    return wait;
}

static int pass_wait(struct walker *walker, const struct bs_stretch *wait, struct bs_error *error)
{
    struct path_place *place = walker->place;
    if (take_step(walker, wait->woken, (struct bs_path_step){.stretch = wait, .state = OFFCPU_QUEUED},
                  error) < 0)
        return -1;
    if (walker->time <= place->floor)
        return 0;
    const struct bs_stretch *last = last_restart(walker, wait);
    place->passed = wait;
    place->last = last;
    if (follow_waker(walker, wait, last))
        return 0;
    if (may_have_timed_out(last) &&
        (last != wait || wait->ending != ENDING_TIMER || is_restart(place->thread, wait)) &&
        follow_holder(walker, wait))
        return 0;
    struct bs_path_step step = {.stretch = wait, .state = offcpu_state_of(wait->bucket), .woken_as = last};
    return take_step(walker, wait->begin, step, error);
}

static int pass_gap(struct walker *walker, const struct bs_stretch *before, struct bs_error *error)
{
    const struct bs_thread_history *thread = walker->place->thread;
    size_t later = before ? before + 1 - thread->stretches.items : 0;
    const struct bs_stretch *after = later < thread->stretches.count ? &thread->stretches.items[later] : NULL;
    struct bs_path_step step = {.serial = after ? after->serial : before ? before->serial : 0};
    if (after && after->bucket == BUCKET_STARTING && after->ending == ENDING_OUTSIDER)
        step.woken_as = after;
    return take_step(walker, before ? before->end : 0, step, error);
}

static int pass_stretch(struct walker *walker, struct bs_error *error)
{
    const struct bs_stretch *stretch = stretch_before(walker->place->thread, walker->time);
    if (!stretch || stretch->end < walker->time)
        return pass_gap(walker, stretch, error);
    if (bs_bucket_blocks(stretch->bucket))
        return pass_wait(walker, stretch, error);
    struct bs_path_step step = {.stretch = stretch, .state = offcpu_state_of(stretch->bucket)};
    if (take_step(walker, stretch->begin, step, error) < 0)
        return -1;
    if (stretch->bucket == BUCKET_STARTING && walker->time > walker->place->floor)
        follow_waker(walker, stretch, stretch);
    return 0;
}

static int find_threaded(struct walker *walker, struct bs_error *error)
{
    struct bs_history *history = walker->index->history;
    for (uint32_t id = 1; id <= history->threads.count; id++) {
        const struct bs_thread_history *thread = &BS_HISTORY_THREADS(history)[id];
        uint64_t pid = bs_history_name(history, thread->stretches.items[0].serial).pid;
        if (pid != thread->tid && !bs_id_set_intern(&walker->threaded, PID, &pid))
            return bs_fail_memory(error);
    }
    return 0;
}

/* Returns whether an involved thread woke or created this one earlier than was known. */
static bool involve(struct walker *walker, uint32_t id, struct bs_path_bounds bounds)
{
    const struct bs_thread_history *thread = &BS_HISTORY_THREADS(walker->index->history)[id];
    if (!thread->stretches.items)
        return false;
    uint64_t until = MIN(walker->involved_at[id], bounds.end);
    for (size_t i = MAX(bs_history_count_before(thread, bounds.begin), 1UL) - 1;
         i < thread->stretches.count && thread->stretches.items[i].woken < until; i++) {
        const struct bs_stretch *wait = &thread->stretches.items[i];
        if (wait->ending == ENDING_TARGET && is_involved(walker, wait->waker, wait->woken)) {
            walker->involved_at[id] = wait->woken;
            return true;
        }
    }
    return false;
}

static int find_involved(struct walker *walker, struct bs_path_bounds bounds, struct bs_error *error)
{
    struct bs_history *history = walker->index->history;
    if (!(walker->involved_at = calloc(history->threads.count + 1UL, sizeof(*walker->involved_at))))
        return bs_fail_memory(error);
    for (uint32_t id = 1; id <= history->threads.count; id++) {
        const struct bs_thread_history *thread = &BS_HISTORY_THREADS(history)[id];
        const struct bs_stretch *last = stretch_before(thread, bounds.end);
        bool is_own = thread->tid == bounds.tid ||
                      (bounds.pid && last && bs_history_name(history, last->serial).pid == bounds.pid);
        walker->involved_at[id] = is_own ? bounds.begin : UINT64_MAX;
    }
    bool has_changed = true;
    for (int pass = 0; has_changed && pass < MOST_PASSES; pass++) {
        has_changed = false;
        for (uint32_t id = 1; id <= history->threads.count; id++)
            has_changed |= involve(walker, id, bounds);
    }
    return 0;
}

int bs_path_walk(const struct bs_sample_index *index, struct bs_path_bounds bounds, bs_step_handler *handle,
                 void *context, struct bs_error *error)
{
    struct walker walker = {.index = index, .handle = handle, .context = context, .time = bounds.end};
    uint32_t id = bs_history_thread(index->history, bounds.tid);
    struct bs_thread_history unknown = {.tid = bounds.tid};
    walker.place = walker.places;
    walker.place->thread = id ? &BS_HISTORY_THREADS(index->history)[id] : &unknown;
    walker.place->floor = bounds.begin;
    int result = find_threaded(&walker, error) < 0 ? -1 : find_involved(&walker, bounds, error);
    while (result == 0 && walker.time > bounds.begin) {
        if (walker.time <= walker.place->floor)
            walker.place--;
        else
            result = pass_stretch(&walker, error);
    }
    bs_id_set_free(&walker.threaded);
    free(walker.involved_at);
    return result;
}

/* When it last left a CPU, or 0. */
static uint64_t last_run(const struct bs_thread_history *thread, const struct bs_stretch *stretch)
{
    while (stretch->bucket != BUCKET_RUNNING && stretch > thread->stretches.items)
        stretch--;
    return stretch->bucket == BUCKET_RUNNING ? stretch->end : 0;
}

/* An id can be reused, and then this is where the last thread that had it began. */
static uint64_t birth_of(const struct bs_thread_history *thread, const struct bs_stretch *stretch)
{
    while (stretch > thread->stretches.items &&
           (stretch->bucket != BUCKET_STARTING || stretch[-1].end == stretch->begin))
        stretch--;
    return stretch->begin;
}

struct bs_path_bounds bs_path_bounds_of(struct bs_history *history, uint32_t pid, uint32_t tid, uint64_t from,
                                        uint64_t until)
{
    struct bs_path_bounds bounds = {.begin = until, .pid = pid};
    uint64_t latest_run = 0;
    for (uint32_t id = 1; id <= history->threads.count; id++) {
        const struct bs_thread_history *thread = &BS_HISTORY_THREADS(history)[id];
        const struct bs_stretch *last = stretch_before(thread, until);
        if (!last || last->end <= from || (tid && thread->tid != tid) ||
            (pid && bs_history_name(history, last->serial).pid != pid))
            continue;
        uint64_t end = MIN(last->end, until), ran = last_run(thread, last), born = birth_of(thread, last);
        bounds.begin = MIN(bounds.begin, MAX(born, from));
        if (end > bounds.end || (end == bounds.end && ran > latest_run)) {
            bounds.tid = thread->tid;
            bounds.end = end;
            latest_run = ran;
        }
    }
    return bounds;
}
