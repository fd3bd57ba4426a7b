#include "core/system/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

enum {
    SECOND = 1000000000
};

/* The kernel gives its first time namespace this fixed inode number. */
static const ino_t FIRST_TIME_NAMESPACE = 0xEFFFFFFA;

static int64_t namespace_offset;

static int read_offset(int64_t *offset, struct bs_error *error)
{
    FILE *file = fopen("/proc/self/timens_offsets", "re");
    if (!file)
        return bs_fail_errno(error, errno, "cannot read the offset of this time namespace");
    int64_t seconds, nanoseconds;
    int fields = fscanf(file, "monotonic %" SCNd64 " %" SCNd64, &seconds, &nanoseconds);
    fclose(file);
    if (fields != 2)
        return bs_fail(error, BS_SYSTEM, "cannot read the offset of this time namespace");
    *offset = seconds * SECOND + nanoseconds;
    return 0;
}

int bs_kernel_clock_prepare(struct bs_error *error)
{
    struct stat ours, for_children;
    bool has_namespaces = stat("/proc/self/ns/time", &ours) == 0;
    if (!has_namespaces && errno != ENOENT)
        return bs_fail_errno(error, errno, "cannot tell which time namespace this is");
    if (!has_namespaces || ours.st_ino == FIRST_TIME_NAMESPACE) {
        namespace_offset = 0;
        return 0;
    }
    /* /proc has only the offsets of the namespace that children get. */
    if (stat("/proc/self/ns/time_for_children", &for_children) < 0)
        return bs_fail_errno(error, errno, "cannot tell which time namespace this is");
    if (for_children.st_ino == ours.st_ino)
        return read_offset(&namespace_offset, error);
    bs_fail(error, BS_UNSUPPORTED,
            "cannot learn the offset of this time namespace, because another was made for child processes");
    error->hint = "run in a child process, as unshare --fork does";
    return -1;
}

uint64_t bs_kernel_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)(now.tv_sec * SECOND + now.tv_nsec - namespace_offset);
}
