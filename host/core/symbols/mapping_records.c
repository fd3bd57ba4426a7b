#include "core/symbols/mapping_records.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "core/symbols/proc.h"

enum {
    RING_BYTES = 512 << 10
};

struct mmap2_record {
    uint32_t pid, tid;
    uint64_t start, length, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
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
struct bs_rings *bs_mapping_records_open(struct bs_error *error)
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
    struct bs_rings *rings = bs_rings_open(RING_BYTES, 1, error);
    if (rings && bs_rings_attach(rings, &attr, -1, -1, 0, "the mappings of processes", error) == 0)
        return rings;
    bs_rings_close(rings);
    return NULL;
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

int bs_mapping_records_apply(struct bs_address_spaces *spaces, const struct bs_record *record,
                             struct bs_error *error)
{
    /* Each of these records starts with a pid, which is 0 for a process outside our namespace. */
    const struct task_record *task = record->body;
    pid_t pid = (pid_t)task->pid;
    if (pid <= 0)
        return 0;
    if (record->type == PERF_RECORD_MMAP2)
        return apply_mapping(spaces, record, error);
    if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
        return bs_address_spaces_exec(spaces, pid, record->time, error);
    if (record->type == PERF_RECORD_FORK && task->parent != task->pid)
        return bs_address_spaces_fork(spaces, (pid_t)task->parent, pid, record->time, error);
    if (record->type == PERF_RECORD_EXIT)
        bs_address_spaces_exit(spaces, pid);
    return 0;
}
