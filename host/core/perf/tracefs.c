#include "core/perf/tracefs.h"

#include <errno.h>
#include <linux/mount.h>

#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"
#include "core/system/syscalls.h"

int bs_tracefs_open(struct bs_error *error)
{
    int fd = -1;
    int context = bs_fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context >= 0 && bs_fsconfig(context, FSCONFIG_CMD_CREATE) == 0)
        fd = bs_fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    bs_close(&context);
    return fd < 0 ? bs_fail_kernel(error, errno, BS_NEEDS_SYS_ADMIN, "cannot look up tracepoints") : fd;
}
