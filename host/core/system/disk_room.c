#include "core/system/disk_room.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/system/descriptors.h"

enum {
    RESERVE_DIVISOR = 20,
    MAX_RESERVE = 1 << 30
};

uint64_t bs_disk_room(int fd)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) < 0 || !disk.f_blocks)
        return UINT64_MAX;
    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    uint64_t reserve = MIN((uint64_t)disk.f_blocks * disk.f_frsize / RESERVE_DIVISOR, (uint64_t)MAX_RESERVE);
    return available > reserve ? available - reserve : 0;
}

/* Not every file system has O_TMPFILE. */
int bs_disk_open_nameless(const char *folder, size_t bytes, struct bs_error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/.bpfscript-XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return bs_fail_errno(error, errno, "cannot write in %s", folder);
    unlink(path);
    if (bs_disk_room(fd) >= bytes)
        return fd;
    bs_close(&fd);
    return bs_fail(error, BS_LIMIT, "the disk of %s is nearly full", folder);
}

int bs_disk_write(int fd, const void *bytes, size_t size)
{
    const char *rest = bytes;
    for (ssize_t written; size; rest += written, size -= written)
        if ((written = write(fd, rest, size)) < 0)
            return -1;
    return 0;
}
