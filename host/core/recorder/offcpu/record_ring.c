/*
 * libbpf's reader cannot say whether it has seen all that was sent, which exact totals need. It also maps
 * the ring twice over, where one record's worth is enough to read across the end.
 */
#include "core/recorder/offcpu/record_ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/recorder/backlog.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

_Static_assert(sizeof(struct offcpu_record) <= BS_MAX_BACKLOG_RECORD, "a backlog takes any record");

struct bs_record_ring {
    int wakeups; /* epoll, edge-triggered: the ring itself is readable whenever it is not empty */
    size_t page, bytes;
    uint64_t *consumer;
    const uint64_t *producer; /* the records begin a page later */
    struct bs_backlog backlog;
    volatile bool *is_half_full;
};

static size_t producer_bytes(const struct bs_record_ring *ring)
{
    return ring->page + ring->bytes + sizeof(struct offcpu_record) + BPF_RINGBUF_HDR_SZ;
}

static int map_ring(struct bs_record_ring *ring, int map, struct bs_error *error)
{
    void *consumer = mmap(NULL, ring->page, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
    if (consumer == MAP_FAILED)
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot map the ring of waits");
    ring->consumer = consumer;
    void *producer = mmap(NULL, producer_bytes(ring), PROT_READ, MAP_SHARED, map, (off_t)ring->page);
    if (producer == MAP_FAILED)
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING, "cannot map the ring of waits");
    ring->producer = producer;

    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    ring->wakeups = epoll_create1(EPOLL_CLOEXEC);
    if (ring->wakeups < 0 || epoll_ctl(ring->wakeups, EPOLL_CTL_ADD, map, &event) < 0)
        return bs_fail_errno(error, errno, "cannot watch the ring of waits");
    return 0;
}

struct bs_record_ring *bs_record_ring_open(int map, size_t ring_bytes, size_t backlog_bytes,
                                           volatile bool *is_half_full, struct bs_error *error)
{
    struct bs_record_ring *ring = malloc(sizeof(*ring));
    if (!ring) {
        bs_fail_memory(error);
        return NULL;
    }
    *ring = (struct bs_record_ring){.wakeups = -1, .page = sysconf(_SC_PAGESIZE), .bytes = ring_bytes};
    ring->is_half_full = is_half_full;
    bs_backlog_init(&ring->backlog, backlog_bytes);
    if (map_ring(ring, map, error) == 0)
        return ring;
    bs_record_ring_close(ring);
    return NULL;
}

void bs_record_ring_close(struct bs_record_ring *ring)
{
    if (!ring)
        return;
    bs_close(&ring->wakeups);
    if (ring->consumer)
        munmap(ring->consumer, ring->page);
    if (ring->producer)
        munmap((void *)ring->producer, producer_bytes(ring));
    bs_backlog_free(&ring->backlog);
    free(ring);
}

int bs_record_ring_descriptor(const struct bs_record_ring *ring)
{
    return ring->wakeups;
}

static uint64_t sent(const struct bs_record_ring *ring)
{
    return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

/* Returns whether it got as far as `end`. The caller holds the backlog's lock. */
static bool collect_until(struct bs_record_ring *ring, uint64_t end)
{
    const char *data = (const char *)ring->producer + ring->page;
    for (uint64_t at = *ring->consumer; at < end;) {
        const char *header = data + (at & (ring->bytes - 1));
        uint32_t size = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
        if (size & BPF_RINGBUF_BUSY_BIT) {
            sched_yield();
            continue;
        }
        if (!bs_backlog_has_room(&ring->backlog))
            return false;
        if (!(size & BPF_RINGBUF_DISCARD_BIT))
            memcpy(bs_backlog_add(&ring->backlog, size), header + BPF_RINGBUF_HDR_SZ, size);
        at += BPF_RINGBUF_HDR_SZ + (size & ~BPF_RINGBUF_DISCARD_BIT);
        __atomic_store_n(ring->consumer, at, __ATOMIC_RELEASE);
    }
    return true;
}

/* The programs read that cache line at every switch, so it is written only when it changes. */
static void report_fullness(struct bs_record_ring *ring)
{
    bool is_half_full = bs_backlog_fullness(&ring->backlog) > 0.5;
    if (*ring->is_half_full != is_half_full)
        *ring->is_half_full = is_half_full;
}

void bs_record_ring_collect(struct bs_record_ring *ring)
{
    epoll_wait(ring->wakeups, &(struct epoll_event){0}, 1, 0);
    pthread_mutex_lock(&ring->backlog.lock);
    collect_until(ring, sent(ring));
    report_fullness(ring);
    pthread_mutex_unlock(&ring->backlog.lock);
}

bool bs_record_ring_is_behind(struct bs_record_ring *ring)
{
    pthread_mutex_lock(&ring->backlog.lock);
    bool is_behind =
        bs_backlog_fullness(&ring->backlog) > 0.25 || sent(ring) - *ring->consumer > ring->bytes / 2;
    pthread_mutex_unlock(&ring->backlog.lock);
    return is_behind;
}

int bs_record_ring_drain(struct bs_record_ring *ring, bs_record_handler handle, void *context,
                         struct bs_error *error)
{
    struct bs_backlog *backlog = &ring->backlog;
    uint64_t end = sent(ring);
    for (bool has_all = false; !has_all;) {
        pthread_mutex_lock(&backlog->lock);
        has_all = collect_until(ring, end);
        uint64_t collected = backlog->added;
        pthread_mutex_unlock(&backlog->lock);
        if (!has_all && backlog->read == collected)
            return bs_fail_memory(error);
        while (backlog->read < collected) {
            int result = handle(context, bs_backlog_peek(backlog), error);
            bs_backlog_pop(backlog);
            if (result < 0)
                return -1;
        }
    }
    pthread_mutex_lock(&backlog->lock);
    report_fullness(ring);
    pthread_mutex_unlock(&backlog->lock);
    return 0;
}
