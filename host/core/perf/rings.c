#include "core/perf/rings.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/perf/ring_events.h"
#include "core/system/clock.h"
#include "core/system/descriptors.h"
#include "core/system/hotplug.h"

enum {
    MAX_RECORD = 1 << 16
};

/* A sample starts with this, and every other record ends with it. */
struct ids {
    uint32_t pid, tid;
    uint64_t time;
};

struct ring {
    int owner;  /* an event that never counts, so that the ring outlives any target */
    int outlet; /* through which BPF writes, or -1. Like the owner, it is set once there is a page */
    struct perf_event_mmap_page *page;
    uint64_t head, tail;
    uint64_t searched;               /* the losses that are reported before here have been counted */
    struct perf_event_header header; /* of the record at `tail` */
    struct ids ids;
    bool was_crowded;
    struct bs_ring_events events;
};

struct bs_rings {
    size_t bytes, wake_bytes;
    int epoll, cpu_count;
    int outlets; /* a map, or -1 */
    struct ring *by_cpu;
    struct ring **heap; /* those with a record, the earliest on top */
    size_t heap_count;
    struct ring *lent; /* the ring in which the caller is reading a record, or NULL */
    struct bs_hotplug *hotplug;
    uint64_t arrivals;
    uint64_t reported_lost, counted_lost;
    bool is_untimed; /* its records have no ids at their end */
    uint64_t record[MAX_RECORD / sizeof(uint64_t)];
};

struct bs_rings *bs_rings_open(size_t bytes, size_t wake_bytes, struct bs_error *error)
{
    if (bs_kernel_clock_prepare(error) < 0)
        return NULL;
    int cpu_count = libbpf_num_possible_cpus();
    if (cpu_count < 0) {
        bs_fail_errno(error, cpu_count, "cannot list the CPUs");
        return NULL;
    }
    struct bs_rings *rings = calloc(1, sizeof(*rings));
    if (!rings) {
        bs_fail_memory(error);
        return NULL;
    }
    for (rings->bytes = getpagesize(); rings->bytes < bytes;)
        rings->bytes *= 2;
    rings->wake_bytes = wake_bytes;
    rings->outlets = -1;
    rings->by_cpu = calloc(cpu_count, sizeof(*rings->by_cpu));
    rings->heap = calloc(cpu_count, sizeof(*rings->heap));
    rings->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (rings->epoll < 0 || !rings->by_cpu || !rings->heap) {
        bs_fail_errno(error, errno, "cannot set up perf rings");
        bs_rings_close(rings);
        return NULL;
    }
    rings->cpu_count = cpu_count;
    if ((rings->hotplug = bs_hotplug_open(cpu_count, error)))
        return rings;
    bs_rings_close(rings);
    return NULL;
}

void bs_rings_close(struct bs_rings *rings)
{
    if (!rings)
        return;
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        struct ring *ring = &rings->by_cpu[cpu];
        bs_ring_events_close(&ring->events);
        if (ring->page) {
            munmap(ring->page, ring->page->data_offset + ring->page->data_size);
            bs_close(&ring->outlet);
            bs_close(&ring->owner);
        }
    }
    bs_close(&rings->epoll);
    bs_hotplug_close(rings->hotplug);
    free(rings->by_cpu);
    free(rings->heap);
    free(rings);
}

int bs_rings_watch(struct bs_rings *rings, int fd)
{
    return epoll_ctl(rings->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

static int map_ring(struct bs_rings *rings, struct ring *ring, int cpu)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = 1,
        .exclude_kernel = 1,
        .watermark = 1,
        .wakeup_watermark = rings->wake_bytes < rings->bytes / 2 ? rings->wake_bytes : rings->bytes / 2,
    };
    ring->owner = bs_ring_event_open(attr, getpid(), cpu, 0);
    if (ring->owner < 0)
        return -1;
    size_t length = getpagesize() + rings->bytes;
    void *page = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, ring->owner, 0);
    if (page != MAP_FAILED) {
        if (bs_rings_watch(rings, ring->owner) == 0) {
            ring->page = page;
            ring->outlet = -1;
            return 0;
        }
        munmap(page, length);
    }
    bs_close(&ring->owner);
    return -1;
}

static int make_ring(struct bs_rings *rings, struct ring *ring, int cpu, struct bs_error *error)
{
    while (!ring->page && map_ring(rings, ring, cpu) < 0) {
        if ((errno != EPERM && errno != ENOMEM) || rings->bytes <= MAX_RECORD)
            return bs_fail_errno(error, errno, "cannot map a perf ring of %zu KB", rings->bytes / 1024);
        rings->bytes /= 2;
    }
    return 0;
}

static int attach_on(struct bs_rings *rings, const struct perf_event_attr *attr, pid_t pid, int cpu,
                     unsigned long flags, const char *what, struct bs_error *error)
{
    struct ring *ring = &rings->by_cpu[cpu];
    int opened = bs_ring_events_add(&ring->events, attr, pid, cpu, flags, what, error);
    if (opened <= 0)
        return opened;
    int fd = ring->events.list.items[ring->events.list.count - 1].fd;
    if (make_ring(rings, ring, cpu, error) < 0)
        return -1;
    if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->owner) < 0)
        return bs_fail_errno(error, errno, "cannot send %s to a perf ring", what);
    return 0;
}

int bs_rings_attach(struct bs_rings *rings, const struct perf_event_attr *attr, pid_t pid, int cpu,
                    unsigned long flags, const char *what, struct bs_error *error)
{
    if (cpu >= rings->cpu_count)
        return bs_fail(error, BS_NOT_FOUND, "there is no CPU %d", cpu);
    bs_raise_descriptor_limit();
    rings->is_untimed = bs_ring_event_is_untimed(attr);
    int last = cpu < 0 ? rings->cpu_count - 1 : cpu;
    for (int each = cpu < 0 ? 0 : cpu; each <= last; each++) {
        if (attach_on(rings, attr, pid, each, flags, what, error) < 0)
            return -1;
    }
    return 0;
}

int bs_rings_enable(struct bs_rings *rings, bool enabled, struct bs_error *error)
{
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        if (bs_ring_events_enable(&rings->by_cpu[cpu].events, enabled, error) < 0)
            return -1;
    }
    return 0;
}

int bs_rings_filter(struct bs_rings *rings, int program, struct bs_error *error)
{
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        if (bs_ring_events_filter(&rings->by_cpu[cpu].events, program, error) < 0)
            return -1;
    }
    return 0;
}

void bs_rings_replace(struct bs_rings *rings, int cpu)
{
    struct bs_error ignored;
    struct ring *ring = &rings->by_cpu[cpu];
    if (ring->events.list.count && make_ring(rings, ring, cpu, &ignored) == 0)
        bs_ring_events_replace(&ring->events, cpu, ring->owner);
}

void bs_rings_unfilter(struct bs_rings *rings)
{
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        struct bs_ring_events *events = &rings->by_cpu[cpu].events;
        for (size_t i = 0; i < events->list.count; i++)
            events->list.items[i].filter = -1;
        bs_rings_replace(rings, cpu);
    }
}

/* Fails with errno. */
static int open_outlet(struct bs_rings *rings, int cpu)
{
    struct ring *ring = &rings->by_cpu[cpu];
    if (!ring->page || rings->outlets < 0)
        return 0;
    const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_BPF_OUTPUT,
                                         .sample_period = 1,
                                         .sample_type = PERF_SAMPLE_RAW};
    bs_close(&ring->outlet);
    if ((ring->outlet = bs_ring_event_open(attr, -1, cpu, 0)) < 0)
        return errno == ENODEV ? 0 : -1;
    if (ioctl(ring->outlet, PERF_EVENT_IOC_SET_OUTPUT, ring->owner) < 0)
        return -1;
    return bpf_map_update_elem(rings->outlets, &cpu, &ring->outlet, BPF_ANY) < 0 ? -1 : 0;
}

int bs_rings_open_outlets(struct bs_rings *rings, int map, struct bs_error *error)
{
    rings->outlets = map;
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        if (open_outlet(rings, cpu) < 0)
            return bs_fail_errno(error, errno, "cannot let BPF write into a perf ring");
    }
    return 0;
}

int bs_rings_cpu_count(const struct bs_rings *rings)
{
    return rings->cpu_count;
}

int bs_rings_descriptor(const struct bs_rings *rings)
{
    return rings->epoll;
}

static void copy_out(const struct ring *ring, uint64_t position, void *copy, size_t size)
{
    const char *data = (const char *)ring->page + ring->page->data_offset;
    size_t start = position & (ring->page->data_size - 1);
    size_t first = size < ring->page->data_size - start ? size : ring->page->data_size - start;
    memcpy(copy, data + start, first);
    memcpy((char *)copy + first, data, size - first);
}

static bool peek(const struct bs_rings *rings, struct ring *ring)
{
    if (ring->tail == ring->head)
        return false;
    copy_out(ring, ring->tail, &ring->header, sizeof(ring->header));
    if (rings->is_untimed)
        return true;
    bool is_sample = ring->header.type == PERF_RECORD_SAMPLE;
    size_t at = is_sample ? sizeof(ring->header) : ring->header.size - sizeof(ring->ids);
    copy_out(ring, ring->tail + at, &ring->ids, sizeof(ring->ids));
    return true;
}

static void sift_down(struct bs_rings *rings, size_t at)
{
    struct ring **heap = rings->heap;
    for (size_t child; (child = 2 * at + 1) < rings->heap_count; at = child) {
        if (child + 1 < rings->heap_count && heap[child + 1]->ids.time < heap[child]->ids.time)
            child++;
        if (heap[at]->ids.time <= heap[child]->ids.time)
            return;
        struct ring *earlier = heap[child];
        heap[child] = heap[at];
        heap[at] = earlier;
    }
}

/* A CPU that goes offline ends its own events and those of cgroups for good. A task's go on when it is back.
 */
static void follow_hotplug(struct bs_rings *rings)
{
    if (!bs_hotplug_is_suspected(rings->hotplug))
        return;
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        if (bs_hotplug_has_arrived(rings->hotplug, cpu)) {
            bs_rings_replace(rings, cpu);
            open_outlet(rings, cpu);
            rings->arrivals++;
        }
    }
}

uint64_t bs_rings_arrivals(const struct bs_rings *rings)
{
    return rings->arrivals;
}

/* Lets the kernel overwrite the record that was given last. */
static void release_record(struct bs_rings *rings)
{
    if (rings->lent)
        __atomic_store_n(&rings->lent->page->data_tail, rings->lent->tail, __ATOMIC_RELEASE);
    rings->lent = NULL;
}

uint64_t bs_rings_refresh(struct bs_rings *rings)
{
    release_record(rings);
    follow_hotplug(rings);
    /* The clock comes first: whatever caused a record before this moment is in its ring by now. */
    uint64_t now = bs_kernel_now();

    rings->heap_count = 0;
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        struct ring *ring = &rings->by_cpu[cpu];
        if (!ring->page)
            continue;
        ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
        ring->was_crowded |= ring->head - ring->tail > ring->page->data_size / 2;
        if (peek(rings, ring))
            rings->heap[rings->heap_count++] = ring;
    }
    for (size_t at = rings->heap_count / 2; at-- > 0;)
        sift_down(rings, at);
    return now;
}

static void take(struct bs_rings *rings, struct ring *ring, struct bs_record *record)
{
    size_t skip = sizeof(ring->header) + (ring->header.type == PERF_RECORD_SAMPLE ? sizeof(ring->ids) : 0);
    *record = (struct bs_record){
        .type = ring->header.type,
        .misc = ring->header.misc,
        .cpu = ring - rings->by_cpu,
        .pid = ring->ids.pid,
        .tid = ring->ids.tid,
        .time = ring->ids.time,
        .size = ring->header.size - sizeof(ring->header) - (rings->is_untimed ? 0 : sizeof(ring->ids)),
    };
    size_t start = (ring->tail + skip) & (ring->page->data_size - 1);
    record->body = (const char *)ring->page + ring->page->data_offset + start;
    if (start + record->size > ring->page->data_size) {
        copy_out(ring, ring->tail + skip, rings->record, record->size);
        record->body = rings->record;
    }
    ring->tail += ring->header.size;
    rings->lent = ring;
}

bool bs_rings_next(struct bs_rings *rings, uint64_t until, struct bs_record *record)
{
    for (release_record(rings); rings->heap_count && rings->heap[0]->ids.time <= until;
         release_record(rings)) {
        struct ring *ring = rings->heap[0];
        take(rings, ring, record);
        if (!peek(rings, ring))
            rings->heap[0] = rings->heap[--rings->heap_count];
        sift_down(rings, 0);
        if (record->type != PERF_RECORD_LOST)
            return true;
        if (ring->tail > ring->searched)
            rings->reported_lost += ((const uint64_t *)record->body)[1];
    }
    return false;
}

/* Looks ahead, since this may be the last drain. The records stay for the next. */
static void take_reported_losses(struct bs_rings *rings, struct ring *ring, int cpu)
{
    bs_ring_flush_losses(ring->owner, cpu, rings->is_untimed);
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    struct {
        struct perf_event_header header;
        uint64_t id, count;
    } lost;
    for (uint64_t at = MAX(ring->tail, ring->searched); at < head; at += lost.header.size) {
        copy_out(ring, at, &lost, sizeof(lost));
        if (lost.header.type == PERF_RECORD_LOST)
            rings->reported_lost += lost.count;
    }
    ring->searched = head;
}

uint64_t bs_rings_lost(struct bs_rings *rings)
{
    /* A loss is reported only with the next record that fits, which may never come. */
    bool recount = false;
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        struct ring *ring = &rings->by_cpu[cpu];
        if (ring->was_crowded && bs_ring_event_counts_losses(ring->owner))
            recount = true;
        else if (ring->was_crowded)
            take_reported_losses(rings, ring, cpu);
        ring->was_crowded = false;
    }
    if (recount) {
        rings->counted_lost = 0;
        for (int cpu = 0; cpu < rings->cpu_count; cpu++)
            rings->counted_lost += bs_ring_events_lost(&rings->by_cpu[cpu].events);
    }
    return rings->counted_lost > rings->reported_lost ? rings->counted_lost : rings->reported_lost;
}
