/*
 * Programs in other network namespaces. The kernel answers for the namespace of the thread that asks, so a
 * thread of its own enters each in turn and then ends. The caller's thread never leaves its own.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "core/bpf/attachments.h"
#include "core/system/descriptors.h"
#include "core/system/worker.h"

struct tour {
    bs_attachments *found;
    const struct bs_namespace *namespaces;
    size_t count;
    const char *device;
};

/* Returns 1, or 0 for one that has gone or is not ours to enter, or -1. */
static int enter(const struct bs_namespace *namespace, struct bs_error *error)
{
    struct stat status;
    int fd = open(namespace->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    errno = fd < 0 ? errno : 0;
    /* The process may have moved since, or left its id to another. */
    bool entered = fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == namespace->inode &&
                   setns(fd, CLONE_NEWNET) == 0;
    bs_close(&fd);
    if (!entered && bs_is_shortage(errno))
        return bs_fail_errno(error, errno, "cannot enter the network namespace %s", namespace->path);
    return entered;
}

static int visit_all(void *context, struct bs_error *error)
{
    const struct tour *tour = context;
    for (size_t i = 0; i < tour->count; i++) {
        size_t first = tour->found->count;
        int entered = enter(&tour->namespaces[i], error);
        if (entered < 0 || (entered && bs_attachments_of_interfaces(tour->found, tour->device, error) < 0))
            return -1;
        for (size_t added = first; added < tour->found->count; added++)
            tour->found->items[added].netns = tour->namespaces[i].inode;
    }
    return 0;
}

int bs_attachments_of_namespaces(bs_attachments *found, const struct bs_namespace *namespaces, size_t count,
                                 const char *device, struct bs_error *error)
{
    if (count == 0)
        return 0;
    struct bs_worker *visitor = bs_worker_open("bpfscript-netns", error);
    if (!visitor)
        return -1;
    struct tour tour = {found, namespaces, count, device};
    int result = bs_worker_call(visitor, visit_all, &tour, error);
    bs_worker_close(visitor);
    return result;
}
