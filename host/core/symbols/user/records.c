#include "core/symbols/user/records.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "core/symbols/user/proc.h"

enum {
    RING_BYTES = 512 << 10
};

struct mmap2_record {
    uint32_t pid, tid;
    uint64_t start, length, offset;
    union {
        struct {
            uint32_t major, minor;
            uint64_t inode, generation;
        };
        struct {
            uint8_t build_id_size, reserved[3], build_id[BS_BUILD_ID_BYTES];
        };
    };
    uint32_t protection, flags;
    char path[];
};

struct task_record {
    uint32_t pid, parent;
};

/* Events on CPUs, unlike events on tasks, add nothing to a context switch, and do not multiply with threads.
 */
struct bs_rings *bs_records_open(struct bs_error *error)
{
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = 1,
        .mmap2 = 1,
        .build_id = 1,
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

static int apply_mapping(struct bs_spaces *spaces, const struct bs_record *record, struct bs_error *error)
{
    const struct mmap2_record *body = record->body;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", strcmp(body->path, "//anon") == 0 ? "" : body->path);
    bs_trim_deleted(path);
    struct bs_mapped mapped = {
        .tid = (pid_t)body->tid,
        .start = body->start,
        .limit = body->start + body->length,
        .offset = body->offset,
        .path = path,
    };
    if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        mapped.build_id = bs_build_id_from(body->build_id, body->build_id_size);
    } else {
        mapped.device = makedev(body->major, body->minor);
        mapped.inode = body->inode;
        mapped.generation = body->generation;
    }
    return bs_spaces_map(spaces, (pid_t)body->pid, &mapped, record->time, error);
}

int bs_records_apply(struct bs_spaces *spaces, const struct bs_record *record, struct bs_error *error)
{
    /* Each of these records starts with a pid, which is 0 for a process outside our namespace. */
    const struct task_record *task = record->body;
    pid_t pid = (pid_t)task->pid;
    if (pid <= 0)
        return 0;
    if (record->type == PERF_RECORD_MMAP2)
        return apply_mapping(spaces, record, error);
    if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
        return bs_spaces_exec(spaces, pid, record->time, error);
    if (record->type == PERF_RECORD_FORK && task->parent != task->pid)
        return bs_spaces_fork(spaces, (pid_t)task->parent, pid, record->time, error);
    if (record->type == PERF_RECORD_EXIT)
        bs_spaces_exit(spaces, pid);
    return 0;
}
