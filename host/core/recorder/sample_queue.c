#include "core/recorder/sample_queue.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/perf/held_parts.h"
#include "core/perf/throttle.h"

enum {
    KERNEL_SAMPLE_BYTES = 256,
    MIN_RING = 128 << 10,
    USUAL_RING = 4 << 20,
    /* On a busy machine, even the drain thread can wait this long for a CPU. */
    DRAIN_DELAY_MS = 80,
    MAX_ALL_RINGS = 128 << 20,
    BURST_RING = 32 << 20,
    MAX_ALL_BURST_RINGS = 1 << 30,
    BURST_MEMORY_DIVISOR = 64,
    MAX_WAKE_BYTES = 1 << 20,
    /* From a half full backlog to a full one, the chance that a sample is kept halves this many times. */
    HALVINGS = 10,
};

_Static_assert(sizeof(struct bs_queued_record) + UINT16_MAX <= BS_MAX_BACKLOG_RECORD,
               "a backlog takes any record");

struct sampled_cpu {
    uint64_t skipped_periods[2]; /* of the event, and of an unfiltered one beside it */
    bool has_decided, skips;     /* about the next sample, whose parts share its fate */
};

/* The backlog's lock guards all of it. */
struct bs_sample_queue {
    struct bs_sample_form form;
    struct bs_rings *rings;
    struct bs_throttle *throttle;
    struct bs_backlog backlog;
    uint64_t collected_until, skipped, lost;
    struct sampled_cpu *cpus;
    unsigned short random[3];
};

/* A power of two that holds `wanted`, or less if all CPUs' rings would take more than `in_all`. */
static size_t fit_ring(size_t wanted, size_t in_all)
{
    size_t cpus = sysconf(_SC_NPROCESSORS_ONLN), bytes = MIN_RING;
    while (bytes < wanted && 2 * bytes * cpus <= in_all)
        bytes *= 2;
    return bytes;
}

/* Room for about half a second; or, as events with a period come at the workload's own pace, for a burst. */
static size_t ring_bytes(const struct bs_sample_form *form)
{
    if (form->period && form->threads) {
        size_t share = (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / BURST_MEMORY_DIVISOR;
        return fit_ring(BURST_RING, MAX(MIN(share, MAX_ALL_BURST_RINGS), MAX_ALL_RINGS));
    }
    size_t sample = KERNEL_SAMPLE_BYTES + (form->threads ? form->stack_bytes : 0);
    if (form->period)
        return fit_ring(USUAL_RING, MAX_ALL_RINGS);
    size_t each_second = sample * form->frequency;
    size_t for_delays = MIN(each_second * DRAIN_DELAY_MS / 1000, BURST_RING);
    return fit_ring(MAX(MIN(each_second / 2, USUAL_RING), for_delays), MAX_ALL_RINGS);
}

struct bs_sample_queue *bs_sample_queue_open(const struct bs_sample_form *form, size_t backlog_bytes,
                                             struct bs_error *error)
{
    struct bs_sample_queue *queue = calloc(1, sizeof(*queue));
    if (!queue) {
        bs_fail_memory(error);
        return NULL;
    }
    queue->form = *form;
    bs_backlog_init(&queue->backlog, backlog_bytes);
    size_t bytes = ring_bytes(form);
    if ((queue->rings = bs_rings_open(bytes, MIN(bytes / 4, MAX_WAKE_BYTES), error)) &&
        (queue->throttle = bs_throttle_open(queue->rings, error))) {
        if ((queue->cpus = calloc(bs_rings_cpu_count(queue->rings), sizeof(*queue->cpus))))
            return queue;
        bs_fail_memory(error);
    }
    bs_sample_queue_close(queue);
    return NULL;
}

void bs_sample_queue_close(struct bs_sample_queue *queue)
{
    if (!queue)
        return;
    bs_throttle_close(queue->throttle);
    bs_rings_close(queue->rings);
    bs_backlog_free(&queue->backlog);
    free(queue->cpus);
    free(queue);
}

int bs_sample_queue_attach(struct bs_sample_queue *queue, const struct perf_event_attr *attr, pid_t pid,
                           int cpu, unsigned long flags, const char *what, struct bs_error *error)
{
    pthread_mutex_lock(&queue->backlog.lock);
    if (bs_event_is_clock(attr) && pid < 0 && !attr->exclude_kernel && !attr->exclude_idle)
        bs_throttle_guard(queue->throttle, cpu, attr->sample_period);
    int result = bs_rings_attach(queue->rings, attr, pid, cpu, flags, what, error);
    pthread_mutex_unlock(&queue->backlog.lock);
    return result;
}

int bs_sample_queue_filter(struct bs_sample_queue *queue, int program, struct bs_error *error)
{
    pthread_mutex_lock(&queue->backlog.lock);
    int result = bs_rings_filter(queue->rings, program, error);
    pthread_mutex_unlock(&queue->backlog.lock);
    return result;
}

void bs_sample_queue_unfilter(struct bs_sample_queue *queue)
{
    pthread_mutex_lock(&queue->backlog.lock);
    bs_rings_unfilter(queue->rings);
    pthread_mutex_unlock(&queue->backlog.lock);
}

int bs_sample_queue_open_outlets(struct bs_sample_queue *queue, int map, struct bs_error *error)
{
    pthread_mutex_lock(&queue->backlog.lock);
    int result = bs_rings_open_outlets(queue->rings, map, error);
    pthread_mutex_unlock(&queue->backlog.lock);
    return result;
}

int bs_sample_queue_enable(struct bs_sample_queue *queue, bool enabled, struct bs_error *error)
{
    pthread_mutex_lock(&queue->backlog.lock);
    if (enabled)
        memset(queue->cpus, 0, bs_rings_cpu_count(queue->rings) * sizeof(*queue->cpus));
    bs_throttle_enable(queue->throttle, enabled);
    int result = bs_rings_enable(queue->rings, enabled, error);
    pthread_mutex_unlock(&queue->backlog.lock);
    return result;
}

int bs_sample_queue_descriptor(const struct bs_sample_queue *queue)
{
    return bs_rings_descriptor(queue->rings);
}

struct bs_backlog *bs_sample_queue_backlog(struct bs_sample_queue *queue)
{
    return &queue->backlog;
}

double bs_sample_queue_fullness(struct bs_sample_queue *queue)
{
    pthread_mutex_lock(&queue->backlog.lock);
    double fullness = bs_backlog_fullness(&queue->backlog);
    pthread_mutex_unlock(&queue->backlog.lock);
    return fullness;
}

/* The choice depends only on earlier samples. A period of 1 asks for an exact count, so it skips none. */
static bool should_skip(struct bs_sample_queue *queue, struct sampled_cpu *cpu)
{
    if (cpu->has_decided)
        return cpu->skips;
    double excess = 2 * bs_backlog_fullness(&queue->backlog) - 1;
    cpu->has_decided = true;
    cpu->skips = excess > 0 && queue->form.period != 1 && erand48(queue->random) >= exp2(-HALVINGS * excess);
    return cpu->skips;
}

/* Copies bytes to `*at`, which it advances, and returns where they are now. */
static const void *put(uint64_t **at, const void *bytes, size_t size)
{
    const void *copy = size ? memcpy(*at, bytes, size) : *at;
    *at += howmany(size, sizeof(uint64_t));
    return copy;
}

static void queue_sample(struct bs_sample_queue *queue, const struct bs_record *record)
{
    struct bs_sample sample;
    bs_sample_read(record, &queue->form, &sample);
    struct sampled_cpu *cpu = &queue->cpus[record->cpu];
    bool skips = should_skip(queue, cpu);
    cpu->has_decided = false;
    uint64_t *skipped_periods = &cpu->skipped_periods[sample.is_unfiltered];
    *skipped_periods += sample.period;
    if (skips) {
        queue->skipped++;
        return;
    }
    sample.period = *skipped_periods;
    *skipped_periods = 0;

    /* The kernel leaves room for a whole copy of the stack, of which a shallow one fills little. */
    size_t kernel_bytes = sample.kernel.count * sizeof(uint64_t);
    size_t chain_bytes = sample.user.chain_length * sizeof(uint64_t);
    struct bs_queued_record *queued =
        bs_backlog_add(&queue->backlog, sizeof(*queued) + kernel_bytes + chain_bytes + sample.user.size);
    uint64_t *at = queued->words;
    sample.kernel.addresses = put(&at, sample.kernel.addresses, kernel_bytes);
    sample.user.chain = put(&at, sample.user.chain, chain_bytes);
    sample.user.bytes = put(&at, sample.user.bytes, sample.user.size);
    queued->record = *record;
    queued->record.body = NULL;
    queued->sample = sample;
}

static void queue_other(struct bs_sample_queue *queue, const struct bs_record *record)
{
    struct bs_queued_record *queued = bs_backlog_add(&queue->backlog, sizeof(*queued) + record->size);
    queued->record = *record;
    queued->record.body = memcpy(queued->words, record->body, record->size);
}

static void collect_until(struct bs_sample_queue *queue, uint64_t horizon)
{
    struct bs_record record;
    while (bs_backlog_has_room(&queue->backlog)) {
        if (!bs_rings_next(queue->rings, horizon, &record)) {
            queue->collected_until = horizon;
            return;
        }
        queue->collected_until = MAX(queue->collected_until, record.time);
        if (record.type == PERF_RECORD_SAMPLE && bs_is_stack_part(record.body, record.size)) {
            if (!should_skip(queue, &queue->cpus[record.cpu]))
                queue_other(queue, &record);
            continue;
        }
        bs_throttle_take(queue->throttle, &record);
        if (record.type == PERF_RECORD_SAMPLE)
            queue_sample(queue, &record);
        else
            queue_other(queue, &record);
    }
}

uint64_t bs_sample_queue_collect(struct bs_sample_queue *queue)
{
    pthread_mutex_lock(&queue->backlog.lock);
    collect_until(queue, bs_rings_refresh(queue->rings));
    queue->lost = bs_rings_lost(queue->rings);
    bs_throttle_prevent(queue->throttle);
    uint64_t until = queue->collected_until;
    pthread_mutex_unlock(&queue->backlog.lock);
    return until;
}

void bs_sample_queue_count(struct bs_sample_queue *queue, uint64_t counts[BS_RECORDER_COUNTS])
{
    pthread_mutex_lock(&queue->backlog.lock);
    struct bs_pauses pauses = bs_throttle_pauses(queue->throttle);
    counts[BS_COUNT_SKIPPED] = queue->skipped;
    counts[BS_COUNT_LOST_SAMPLES] = queue->lost;
    counts[BS_COUNT_THROTTLES] = pauses.busy;
    counts[BS_COUNT_PAUSED] = pauses.idle_ns;
    counts[BS_COUNT_TIMED] = pauses.guarded_ns;
    pthread_mutex_unlock(&queue->backlog.lock);
}
