/* Opening perf events, and saying why one cannot be counted. */
#ifndef BS_EVENT_H
#define BS_EVENT_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/base/error.h"
#include "core/system/kernel_error.h"

/* The arguments of perf_event_open(2) that say where to count. -1 is any task, any CPU, or no group. */
struct bs_event_place {
    int pid;
    int cpu;
    int group;
    bool is_cgroup; /* `pid` is a descriptor of a cgroup's folder */
};

#define BS_ON_CPU(number) ((struct bs_event_place){.pid = -1, .cpu = (number), .group = -1})

/* The read_format that fills a struct bs_event_reading. */
#define BS_EVENT_READ_FORMAT (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

struct bs_event_reading {
    uint64_t value, enabled, running;
};

/*
 * Returns a close-on-exec descriptor, after raising the limit on descriptors if that is needed. Failures
 * read "cannot count NAME: why": BS_UNSUPPORTED if this machine cannot count the event, BS_NOT_FOUND if the
 * task or cgroup is gone, BS_PERMISSION with the missing capability, BS_LIMIT if descriptors ran out.
 */
int bs_event_open(const struct perf_event_attr *attr, struct bs_event_place place, const char *name,
                  struct bs_error *error);

/* The bare perf_event_open(2): a close-on-exec descriptor, or -1 and errno. */
int bs_event_try_open(struct perf_event_attr *attr, struct bs_event_place place);

/* The size of perf_event_attr in the running kernel, or 0 if that will not say. */
uint32_t bs_event_attr_size(void);

/*
 * What opening any event needs. Debian's and Ubuntu's kernels have a perf_event_paranoid beyond upstream's 2,
 * at which CAP_PERFMON is not enough. It keeps errno.
 */
enum bs_needs bs_event_needs(void);

/* A pinned event that lost its counter has no reading: that returns 0, and a good read returns 1. */
int bs_event_read(int fd, struct bs_event_reading *reading, struct bs_error *error);

#endif
