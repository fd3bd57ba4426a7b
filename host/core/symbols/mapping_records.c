#include "core/symbols/mapping_records.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/timerfd.h>

#include "core/symbols/proc.h"
#include "core/system/clock.h"
#include "core/system/descriptors.h"

enum {
    /* An exec takes some 1 KB. The rings of all CPUs together take this much, within the next two limits. */
    ALL_RINGS_BYTES = 64 << 20,
    SMALLEST_RING_BYTES = 128 << 10,
    LARGEST_RING_BYTES = 512 << 10,
    /* How long records gather after a target's, whose files should be found while it lives, and after others.
     */
    TARGET_PAUSE_NS = 2 * 1000 * 1000,
    BYSTANDER_PAUSE_NS = 10 * 1000 * 1000,
};

struct bs_mapping_records {
    struct bs_rings *rings;
    int epoll, timer;   /* the first watches the timer and, except during a pause, the rings */
    uint64_t pause_end; /* 0 if there is no pause */
    long next_pause;    /* what the records since the last one began call for, or 0 */
};

struct mmap2_record {
    uint32_t pid, tid;
    uint64_t start, length, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct exec_record {
    uint32_t pid, tid;
    char comm[];
};

struct task_record {
    uint32_t pid, parent;
};

/*
 * Events on CPUs, unlike events on tasks, add nothing to a context switch, and do not multiply with threads.
 *
 * Before October 2026, the kernel set the flag for attr.build_id in a header that all listeners share, and
 * later listeners took their device numbers for a build id. So we neither ask for one nor heed that flag.
 */
static struct bs_rings *open_rings(struct bs_error *error)
{
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
    };
    size_t bytes = LARGEST_RING_BYTES, cpus = (size_t)get_nprocs();
    while (bytes > SMALLEST_RING_BYTES && bytes * cpus > ALL_RINGS_BYTES)
        bytes /= 2;
    struct bs_rings *rings = bs_rings_open(bytes, 1, error);
    if (rings && bs_rings_attach(rings, &attr, -1, -1, 0, "the mappings of processes", error) == 0)
        return rings;
    bs_rings_close(rings);
    return NULL;
}

static int watch(const struct bs_mapping_records *records, int operation, int fd, bool wakes)
{
    return epoll_ctl(records->epoll, operation, fd, &(struct epoll_event){.events = wakes ? EPOLLIN : 0});
}

static int open_descriptor(struct bs_mapping_records *records, struct bs_error *error)
{
    if ((records->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (records->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        watch(records, EPOLL_CTL_ADD, records->timer, true) < 0 ||
        watch(records, EPOLL_CTL_ADD, bs_rings_descriptor(records->rings), true) < 0)
        return bs_fail_errno(error, errno, "cannot watch the mappings of processes");
    return 0;
}

struct bs_mapping_records *bs_mapping_records_open(struct bs_error *error)
{
    struct bs_mapping_records *records = malloc(sizeof(*records));
    if (!records) {
        bs_fail_memory(error);
        return NULL;
    }
    *records = (struct bs_mapping_records){.rings = open_rings(error), .epoll = -1, .timer = -1};
    if (records->rings && open_descriptor(records, error) == 0)
        return records;
    bs_mapping_records_close(records);
    return NULL;
}

void bs_mapping_records_close(struct bs_mapping_records *records)
{
    if (!records)
        return;
    bs_close(&records->epoll);
    bs_close(&records->timer);
    bs_rings_close(records->rings);
    free(records);
}

struct bs_rings *bs_mapping_records_rings(const struct bs_mapping_records *records)
{
    return records->rings;
}

int bs_mapping_records_descriptor(const struct bs_mapping_records *records)
{
    return records->epoll;
}

static int apply_mapping(struct bs_address_spaces *spaces, const struct bs_record *record,
                         struct bs_error *error)
{
    const struct mmap2_record *body = record->body;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", strcmp(body->path, "//anon") == 0 ? "" : body->path);
    bs_proc_trim_deleted(path);
    struct bs_mapped mapped = {
        .tid = (pid_t)body->tid,
        .start = body->start,
        .limit = body->start + body->length,
        .offset = body->offset,
        .path = path,
        .device = makedev(body->major, body->minor),
        .inode = body->inode,
        .generation = body->generation,
    };
    return bs_address_spaces_map(spaces, (pid_t)body->pid, &mapped, record->time, error);
}

static int apply(struct bs_address_spaces *spaces, const struct bs_record *record, bool is_target,
                 struct bs_error *error)
{
    /* Each of these records starts with a pid, which is 0 for a process outside our namespace. */
    const struct task_record *task = record->body;
    pid_t pid = (pid_t)task->pid;
    if (pid <= 0)
        return 0;
    if (record->type == PERF_RECORD_MMAP2)
        return is_target ? apply_mapping(spaces, record, error) : 0;
    if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
        return bs_address_spaces_exec(spaces, pid, ((const struct exec_record *)record->body)->comm,
                                      record->time, error);
    if (record->type == PERF_RECORD_FORK && task->parent != task->pid)
        return bs_address_spaces_fork(spaces, (pid_t)task->parent, pid, record->time, error);
    if (record->type == PERF_RECORD_EXIT)
        bs_address_spaces_exit(spaces, pid);
    return 0;
}

/* A busy machine has a record every few microseconds, and waking for each would cost more than reading it. */
static void pace(struct bs_mapping_records *records)
{
    uint64_t now = bs_kernel_now();
    bool was_paused = records->pause_end != 0, pauses = records->next_pause != 0;
    if (now < records->pause_end || !(was_paused || pauses))
        return;
    timerfd_settime(records->timer, 0, &(struct itimerspec){.it_value.tv_nsec = records->next_pause}, NULL);
    if (pauses != was_paused)
        watch(records, EPOLL_CTL_MOD, bs_rings_descriptor(records->rings), !pauses);
    records->pause_end = pauses ? now + (uint64_t)records->next_pause : 0;
    records->next_pause = 0;
}

int bs_mapping_records_drain(struct bs_mapping_records *records, struct bs_address_spaces *spaces,
                             uint64_t *horizon, struct bs_error *error)
{
    struct bs_record record;
    *horizon = bs_rings_refresh(records->rings);
    while (bs_rings_next(records->rings, *horizon, &record)) {
        bool is_target = bs_address_spaces_is_target(spaces, (pid_t)record.pid);
        if (is_target || !records->next_pause)
            records->next_pause = is_target ? TARGET_PAUSE_NS : BYSTANDER_PAUSE_NS;
        if (apply(spaces, &record, is_target, error) < 0)
            return -1;
    }
    pace(records);
    return 0;
}
