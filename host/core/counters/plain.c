#include "core/counters/plain.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "core/system/descriptors.h"

static int open_cgroup(const char *path, struct bs_error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (bs_make_room_for_descriptors(fd))
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? bs_fail_errno(error, errno, "cannot open the cgroup %s", path) : fd;
}

static int open_counter(const struct perf_event_attr *attr, const char *name,
                        const struct bs_plain_place *place, int group, struct bs_error *error)
{
    struct bs_event_place where = {.pid = place->tid, .cpu = place->cpu, .group = group};
    if (!place->cgroup)
        return bs_event_open(attr, where, name, error);
    where.is_cgroup = true;
    where.pid = open_cgroup(place->cgroup, error);
    int fd = where.pid < 0 ? -1 : bs_event_open(attr, where, name, error);
    bs_close(&where.pid);
    return fd;
}

static int set_filter(int fd, const char *filter, const char *name, struct bs_error *error)
{
    if (ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) == 0)
        return 0;
    if (errno != EINVAL)
        return bs_fail_errno(error, errno, "cannot set the filter of %s", name);
    bs_fail(error, BS_BAD_DATA, "the kernel refuses the filter '%s' of %s", filter, name);
    error->hint = "list.lua --points names its fields; put text in quotes, as in 'fd > 2 && comm ~ \"ng*\"'";
    return -1;
}

int bs_plain_add(bs_plain_set *set, const struct perf_event_attr *event, const char *name,
                 const struct bs_plain_place *place, struct bs_error *error)
{
    bool leads = place->leader == 0;
    struct perf_event_attr attr = *event;
    attr.read_format = BS_EVENT_READ_FORMAT;
    attr.inherit = place->inherit;
    attr.disabled = leads;
    attr.enable_on_exec = leads && place->on_exec;
    /* The kernel takes these from a group's leader, and refuses them on the others. */
    attr.pinned &= leads;
    attr.exclusive &= leads;

    int fd = open_counter(&attr, name, place, leads ? -1 : set->items[place->leader - 1].fd, error);
    if (fd >= 0 && place->filter && set_filter(fd, place->filter, name, error) < 0)
        bs_close(&fd);
    struct bs_plain_counter *counter = fd < 0 ? NULL : BS_PUSH(set, error);
    if (!counter) {
        bs_close(&fd);
        return -1;
    }
    *counter = (struct bs_plain_counter){.fd = fd, .leads = leads};
    return 0;
}

int bs_plain_enable(const bs_plain_set *set, bool enabled, struct bs_error *error)
{
    unsigned long request = enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].leads && ioctl(set->items[i].fd, request, 0) < 0)
            return bs_fail_errno(error, errno, "cannot %s a counter", enabled ? "start" : "stop");
    }
    return 0;
}

/* Leaves `result` as it is where there is no reading. */
static int read_since(int fd, struct bs_event_reading base, struct bs_event_reading *result,
                      struct bs_error *error)
{
    struct bs_event_reading now;
    int found = fd < 0 ? 0 : bs_event_read(fd, &now, error);
    if (found > 0) {
        result->value = now.value - base.value;
        result->enabled = now.enabled - base.enabled;
        result->running = now.running - base.running;
    }
    return found;
}

int bs_plain_read(bs_plain_set *set, struct bs_error *error)
{
    for (size_t i = 0; i < set->count; i++) {
        struct bs_plain_counter *counter = &set->items[i];
        if (read_since(counter->fd, counter->origin, &counter->reading, error) < 0)
            return -1;
    }
    return 0;
}

int bs_plain_reset(bs_plain_set *set, bool keep_readings, struct bs_error *error)
{
    for (size_t i = 0; i < set->count; i++) {
        struct bs_plain_counter *counter = &set->items[i];
        if (!keep_readings)
            counter->reading = (struct bs_event_reading){0};
        if (read_since(counter->fd, counter->reading, &counter->origin, error) < 0)
            return -1;
    }
    return 0;
}

void bs_plain_retire(bs_plain_set *set, size_t index)
{
    set->items[index].leads = false;
    bs_close(&set->items[index].fd);
}

void bs_plain_truncate(bs_plain_set *set, size_t count)
{
    while (set->count > count)
        bs_close(&set->items[--set->count].fd);
}
