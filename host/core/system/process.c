#include "core/system/process.h"

#include <errno.h>
#include <sys/pidfd.h>

#include "core/system/descriptors.h"

int bs_process_watch(int pid, struct bs_error *error)
{
    int fd = pidfd_open(pid, 0);
    if (bs_make_room_for_descriptors(fd))
        fd = pidfd_open(pid, 0);
    return fd < 0 ? bs_fail_errno(error, errno, "cannot watch process %d", pid) : fd;
}
