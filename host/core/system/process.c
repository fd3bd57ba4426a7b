#include "core/system/process.h"

#include <errno.h>

#include "core/system/descriptors.h"
#include "core/system/syscalls.h"

int bs_own_pid(void)
{
    return getpid();
}

int bs_process_watch(int pid, struct bs_error *error)
{
    int fd = bs_pidfd_open(pid);
    if (bs_make_room_for_descriptors(fd))
        fd = bs_pidfd_open(pid);
    return fd < 0 ? bs_fail_errno(error, errno, "cannot watch process %d", pid) : fd;
}
