#include "core/events/tracefs.h"

#include <errno.h>
#include <stddef.h>
#include <sys/mount.h>

#include "core/system/descriptors.h"

int bs_tracefs_open(struct bs_error *error)
{
    int fd = -1;
    int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    bs_close(&context);
    return fd < 0 ? bs_fail_kernel(error, errno, BS_NEEDS_SYS_ADMIN, "cannot look up tracepoints") : fd;
}
