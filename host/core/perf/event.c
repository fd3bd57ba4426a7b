#include "core/perf/event.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

int bs_event_try_open(struct perf_event_attr *attr, struct bs_event_place place)
{
    unsigned long flags = PERF_FLAG_FD_CLOEXEC | (place.is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
    return (int)syscall(SYS_perf_event_open, attr, place.pid, place.cpu, place.group, flags);
}

static bool is_hardware(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
           attr->type == PERF_TYPE_RAW;
}

/* NULL unless the failure lies with this event on this machine. */
static const char *why_unsupported(int code, const struct perf_event_attr *attr, struct bs_event_place place)
{
    switch (code) {
    case ENOENT:
    case ENXIO:
        return is_hardware(attr) ? "this machine has no hardware counter for it"
                                 : "this kernel does not have it";
    case ENODEV:
        return "the CPU is offline, or lacks the feature";
    case EOPNOTSUPP:
        return "its PMU lacks a feature that was asked for";
    case EINVAL:
        if (place.group >= 0)
            return "it cannot be counted together with the rest of its group";
        return place.pid >= 0 && !is_hardware(attr)
                   ? "its PMU refuses these settings, or counts only whole CPUs"
                   : "its PMU refuses these settings";
    case EBUSY:
    case ENOSPC:
        return "its PMU is taken by another user";
    default:
        return NULL;
    }
}

/* The kernel gives the same error for an unknown event and for a cgroup without the controller. */
static bool takes_counters(struct bs_event_place place)
{
    struct perf_event_attr dummy = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(dummy), .config = PERF_COUNT_SW_DUMMY, .disabled = 1};
    place.group = -1;
    int fd = bs_event_try_open(&dummy, place);
    bool opened = fd >= 0;
    bs_close(&fd);
    return opened;
}

enum bs_needs bs_event_needs(void)
{
    int level = 0, saved = errno;
    FILE *file = fopen("/proc/sys/kernel/perf_event_paranoid", "re");
    if (file) {
        level = fgetc(file) - '0';
        fclose(file);
    }
    errno = saved;
    return level > 2 ? BS_NEEDS_SYS_ADMIN : BS_NEEDS_PERFMON;
}

static int explain(int code, const struct perf_event_attr *attr, struct bs_event_place place,
                   const char *name, struct bs_error *error)
{
    const char *reason = why_unsupported(code, attr, place);
    bool blame_cgroup = place.is_cgroup && code == ENOENT && !takes_counters(place);
    if (blame_cgroup)
        bs_fail(error, BS_NOT_FOUND, "cannot count %s: the cgroup is gone, or has no perf_event controller",
                name);
    else if (reason)
        bs_fail(error, BS_UNSUPPORTED, "cannot count %s: %s", name, reason);
    else
        bs_fail_kernel(error, code, bs_event_needs(), "cannot count %s", name);
    error->code = code;
    if (blame_cgroup)
        error->hint = "cgroup v2 adds it once any controller is enabled in the root's cgroup.subtree_control";
    else if (code == EMFILE)
        error->hint = "raise the hard limit on descriptors (ulimit -Hn), or use shared counters";
    return -1;
}

int bs_event_open(const struct perf_event_attr *attr, struct bs_event_place place, const char *name,
                  struct bs_error *error)
{
    struct perf_event_attr tried = *attr;
    int fd = bs_event_try_open(&tried, place);
    if (bs_make_room_for_descriptors(fd))
        fd = bs_event_try_open(&tried, place);
    /* Leaving guests out is a default, which PMUs that cannot tell them apart refuse. */
    if (fd < 0 && (errno == EINVAL || errno == EOPNOTSUPP) && tried.exclude_guest) {
        tried.exclude_guest = 0;
        return bs_event_open(&tried, place, name, error);
    }
    return fd < 0 ? explain(errno, attr, place, name, error) : fd;
}

uint32_t bs_event_attr_size(void)
{
    /* The kernel answers a size that it cannot accept with its own. */
    struct perf_event_attr attr = {.size = 1};
    struct bs_event_place place = {.pid = 0, .cpu = -1, .group = -1};
    return bs_event_try_open(&attr, place) < 0 && errno == E2BIG ? attr.size : 0;
}

int bs_event_read(int fd, struct bs_event_reading *reading, struct bs_error *error)
{
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, reading, sizeof(*reading)));
    return length < 0 ? bs_fail_errno(error, errno, "cannot read a counter") : length == sizeof(*reading);
}
