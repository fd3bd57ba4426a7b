#include "core/recorder/offcpu/timeline_recorder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Nothing wakes us when a ring fills, since that would take a lock in the scheduler. */
static const uint64_t LONGEST_PAUSE = 10000000, SHORTEST_PAUSE = 500000;
/* No CPU ends stretches faster than one in so many nanoseconds for long. */
static const uint64_t SHORTEST_STRETCH = 500;
/* A ring that is less full than this could have waited for LONGEST_PAUSE. */
static const double QUIET_FULLNESS = 1.0 / 64;

struct bs_timeline_recorder *bs_timeline_recorder_open(struct bpf_object *object, size_t memory,
                                                       uint64_t disk, const char *folder,
                                                       struct bs_error *error)
{
    struct bs_timeline_recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder) {
        bs_fail_memory(error);
        return NULL;
    }
    bs_timeline_log_init(&recorder->log, memory, disk, folder);
    if (bs_timeline_probes_open(&recorder->probes, object, error) == 0)
        return recorder;
    bs_timeline_recorder_close(recorder);
    return NULL;
}

void bs_timeline_recorder_close(struct bs_timeline_recorder *recorder)
{
    if (!recorder)
        return;
    bs_timeline_probes_close(&recorder->probes);
    bs_timeline_log_free(&recorder->log);
    free(recorder);
}

static bool append_stretch(void *log, const struct timeline_stretch *stretch)
{
    return bs_timeline_log_append(log, &(struct bs_timeline_entry){BS_ENTRY_STRETCH, .stretch = *stretch});
}

uint64_t bs_timeline_recorder_collect(struct bs_timeline_recorder *recorder)
{
    pthread_mutex_lock(&recorder->log.lock);
    double fullness = bs_timeline_probes_drain(&recorder->probes, append_stretch, &recorder->log);
    pthread_mutex_unlock(&recorder->log.lock);
    uint64_t half_full_after = recorder->probes.slots / 2 * SHORTEST_STRETCH;
    return fullness < QUIET_FULLNESS ? LONGEST_PAUSE
                                     : MIN(MAX(half_full_after, SHORTEST_PAUSE), LONGEST_PAUSE);
}

static bool append(struct bs_timeline_log *log, const struct bs_timeline_entry *entry)
{
    pthread_mutex_lock(&log->lock);
    bool is_written = bs_timeline_log_append(log, entry);
    pthread_mutex_unlock(&log->lock);
    return is_written;
}

void bs_timeline_recorder_add(struct bs_timeline_recorder *recorder, const struct bs_timeline_entry *entry)
{
    if (append(&recorder->log, entry))
        return;
    bs_timeline_log_make_room(&recorder->log);
    recorder->unwritten += !append(&recorder->log, entry);
}

static struct timeline_stretch open_stretch(const struct offcpu_totals *totals)
{
    bool runs = totals->bucket == BUCKET_RUNNING;
    struct timeline_stretch stretch = {
        .begin = totals->open_until - totals->open.time - totals->open.queued,
        .end = totals->open_until,
        .woken = totals->open_until - totals->open.queued,
        .serial = totals->thread.serial,
        .tid = totals->thread.tid,
        .place = runs ? TIMELINE_NO_CPU : totals->call_site,
        .bucket = totals->bucket,
        .ending = ENDING_OPEN,
    };
    const struct timeline_wakeup *wakeup = &totals->wakeup;
    if (!runs && wakeup->time >= totals->since && wakeup->time <= totals->open_until) {
        stretch.woken = wakeup->time;
        stretch.waker = wakeup->waker;
        stretch.ending = wakeup->ending;
    }
    return stretch;
}

void bs_timeline_recorder_add_totals(struct bs_timeline_recorder *recorder,
                                     const struct offcpu_totals *totals)
{
    if (totals->status == TOTALS_INCONSISTENT)
        return;
    const struct offcpu_thread *thread = &totals->thread;
    struct bs_timeline_entry name = {BS_ENTRY_THREAD,
                                     .thread = {thread->serial, {.pid = thread->pid, .tid = thread->tid}}};
    memcpy(name.thread.id.comm, thread->comm, sizeof(thread->comm));
    bs_timeline_recorder_add(recorder, &name);
    if (totals->open.count && totals->bucket < OFFCPU_BUCKETS)
        bs_timeline_recorder_add(
            recorder, &(struct bs_timeline_entry){BS_ENTRY_STRETCH, .stretch = open_stretch(totals)});
}

void bs_timeline_recorder_count(struct bs_timeline_recorder *recorder, uint64_t counts[BS_RECORDER_COUNTS])
{
    bs_timeline_log_make_room(&recorder->log);
    bs_timeline_recorder_collect(recorder);
    struct bs_log_position end = bs_timeline_log_mark(&recorder->log);
    counts[BS_COUNT_TIMELINE_BYTES] = end.bytes;
    counts[BS_COUNT_STRETCHES] = end.stretches;
    counts[BS_COUNT_LOST_STRETCHES] = bs_timeline_probes_lost(&recorder->probes) + recorder->unwritten;
}
