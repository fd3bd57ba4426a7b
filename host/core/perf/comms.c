#include "core/perf/comms.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/system/descriptors.h"

struct comm_record {
    uint32_t pid, tid;
    char name[];
};

static struct bs_comm *remember(struct bs_comms *comms, uint32_t tid, const char *name)
{
    struct bs_comm comm = {.tid = tid};
    memcpy(comm.name, name, strnlen(name, sizeof(comm.name) - 1));
    comms->slots[tid % BS_COMM_SLOTS] = comm;
    return &comms->slots[tid % BS_COMM_SLOTS];
}

static struct bs_comm *look_up(struct bs_comms *comms, uint32_t tid)
{
    char path[64], name[BS_COMM_SIZE + 1] = "";
    snprintf(path, sizeof(path), "/proc/%u/task/%u/comm", tid, tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, name, BS_COMM_SIZE);
    if (length > 0)
        name[length - 1] = '\0';
    bs_close(&fd);
    return remember(comms, tid, name);
}

const char *bs_comms_find(struct bs_comms *comms, uint32_t tid)
{
    struct bs_comm *comm = &comms->slots[tid % BS_COMM_SLOTS];
    if (comm->tid != tid)
        comm = look_up(comms, tid);
    return comm->name[0] ? comm->name : NULL;
}

void bs_comms_take(struct bs_comms *comms, const struct bs_record *record)
{
    if (record->type == PERF_RECORD_COMM) {
        const struct comm_record *comm = record->body;
        remember(comms, comm->tid, comm->name);
    } else if (record->type == PERF_RECORD_FORK) {
        const struct bs_fork_record *fork = record->body;
        const char *name = bs_comms_find(comms, fork->parent_tid);
        remember(comms, fork->tid, name ? name : "");
    }
}
