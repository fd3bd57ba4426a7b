#include "core/perf/ring_events.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "core/perf/event.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

/*
 * Before October 2026, the kernel added the size of one listener's ids to these records in a header that all
 * listeners share. Later listeners got records that were too long, which perf report cannot read.
 */
bool bs_ring_event_is_untimed(const struct perf_event_attr *attr)
{
    return attr->ksymbol || attr->bpf_event || attr->text_poke;
}

int bs_ring_event_open(struct perf_event_attr attr, pid_t pid, int cpu, unsigned long flags)
{
    attr.size = sizeof(attr);
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr.sample_id_all = !bs_ring_event_is_untimed(&attr);
    attr.use_clockid = 1;
    attr.clockid = CLOCK_MONOTONIC;
    attr.read_format = PERF_FORMAT_LOST;
    struct bs_event_place place = {pid, cpu, .group = -1, .is_cgroup = flags & PERF_FLAG_PID_CGROUP};
    int fd = bs_event_try_open(&attr, place);
    if (fd < 0 && errno == EINVAL) {
        attr.read_format = 0; /* before Linux 6.0 */
        fd = bs_event_try_open(&attr, place);
    }
    if (fd < 0 && errno == EINVAL && attr.inherit_thread) {
        attr.inherit_thread = 0; /* before 5.13 */
        fd = bs_event_try_open(&attr, place);
    }
    return fd;
}

bool bs_ring_event_counts_losses(int fd)
{
    uint64_t value_and_lost[2];
    return read(fd, value_and_lost, sizeof(value_and_lost)) == sizeof(value_and_lost);
}

/* This thread visits the CPU and takes its own name again, which is a record that changes nothing. */
void bs_ring_flush_losses(int ring, int cpu, bool is_untimed)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = 1,
                                   .comm = 1,
                                   .ksymbol = is_untimed};
    cpu_set_t before, only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    char name[16];
    int fd = bs_ring_event_open(attr, 0, cpu, 0);
    if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring) == 0 && prctl(PR_GET_NAME, name) == 0 &&
        sched_getaffinity(0, sizeof(before), &before) == 0 &&
        sched_setaffinity(0, sizeof(only), &only) == 0) {
        prctl(PR_SET_NAME, name);
        sched_setaffinity(0, sizeof(before), &before);
    }
    bs_close(&fd);
}

static bool is_on_cgroup(const struct bs_ring_event *event)
{
    return event->flags & PERF_FLAG_PID_CGROUP;
}

int bs_ring_events_add(struct bs_ring_events *events, const struct perf_event_attr *attr, pid_t pid, int cpu,
                       unsigned long flags, const char *what, struct bs_error *error)
{
    int fd = bs_ring_event_open(*attr, pid, cpu, flags);
    if (fd < 0 && errno == ESRCH)
        return 0;
    if (fd < 0 && (errno == ENOENT || errno == EOPNOTSUPP || errno == EINVAL))
        return bs_fail(error, BS_UNSUPPORTED, "this machine cannot sample %s", what);
    if (fd < 0 && errno != ENODEV)
        return bs_fail_kernel(error, errno, bs_event_needs(), "cannot sample %s", what);

    struct bs_ring_event *event = BS_PUSH(&events->list, error);
    if (!event) {
        bs_close(&fd);
        return -1;
    }
    *event = (struct bs_ring_event){.fd = fd, .attr = *attr, .pid = pid, .flags = flags, .filter = -1};
    if (is_on_cgroup(event) && (event->pid = fcntl(pid, F_DUPFD_CLOEXEC, 0)) < 0)
        return bs_fail_errno(error, errno, "cannot sample %s", what);
    return fd >= 0;
}

int bs_ring_events_enable(struct bs_ring_events *events, bool enabled, struct bs_error *error)
{
    for (size_t i = 0; i < events->list.count; i++) {
        struct bs_ring_event *event = &events->list.items[i];
        event->attr.disabled = !enabled;
        if (event->fd >= 0 &&
            ioctl(event->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
            return bs_fail_errno(error, errno, "cannot %s sampling", enabled ? "start" : "stop");
    }
    return 0;
}

int bs_ring_events_filter(struct bs_ring_events *events, int program, struct bs_error *error)
{
    for (size_t i = 0; i < events->list.count; i++) {
        struct bs_ring_event *event = &events->list.items[i];
        if (event->flags & BS_RING_UNFILTERED)
            continue;
        event->filter = program;
        if (event->fd >= 0 && ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, program) < 0 && errno != EEXIST)
            return bs_fail_errno(error, errno, "cannot filter samples");
    }
    return 0;
}

static uint64_t lost_by(const struct bs_ring_event *event)
{
    uint64_t value_and_lost[2];
    bool is_read =
        event->fd >= 0 && read(event->fd, value_and_lost, sizeof(value_and_lost)) == sizeof(value_and_lost);
    return is_read ? value_and_lost[1] : 0;
}

/* Disabled, and otherwise ready; or -1. */
static int open_successor(const struct bs_ring_event *event, int cpu, int ring)
{
    struct perf_event_attr attr = event->attr;
    attr.disabled = 1;
    int fd = bs_ring_event_open(attr, event->pid, cpu, event->flags);
    bool needs_filter = event->filter >= 0 && !event->attr.disabled;
    if (fd >= 0 && (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring) < 0 ||
                    (needs_filter && ioctl(fd, PERF_EVENT_IOC_SET_BPF, event->filter) < 0)))
        bs_close(&fd);
    return fd;
}

void bs_ring_events_replace(struct bs_ring_events *events, int cpu, int ring)
{
    for (size_t i = 0; i < events->list.count; i++) {
        struct bs_ring_event *event = &events->list.items[i];
        int fd = event->pid < 0 || is_on_cgroup(event) ? open_successor(event, cpu, ring) : -1;
        if (fd < 0)
            continue;
        /* The gap is only as long as these two calls, since closing takes longer. */
        if (!event->attr.disabled) {
            ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
            ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
        }
        events->lost_by_replaced += lost_by(event);
        bs_close(&event->fd);
        event->fd = fd;
    }
}

uint64_t bs_ring_events_lost(const struct bs_ring_events *events)
{
    uint64_t lost = events->lost_by_replaced;
    for (size_t i = 0; i < events->list.count; i++)
        lost += lost_by(&events->list.items[i]);
    return lost;
}

void bs_ring_events_close(struct bs_ring_events *events)
{
    for (size_t i = 0; i < events->list.count; i++) {
        struct bs_ring_event *event = &events->list.items[i];
        bs_close(&event->fd);
        if (is_on_cgroup(event))
            bs_close(&event->pid);
    }
    free(events->list.items);
}
