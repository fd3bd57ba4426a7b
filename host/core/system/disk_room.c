#include "core/system/disk_room.h"

#include <sys/param.h>
#include <sys/statvfs.h>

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
