#include "core/system/descriptors.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

void bs_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

void bs_raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

bool bs_make_room_for_descriptors(int fd)
{
    enum {
        SPARE = 64
    };
    int saved = errno;
    bool ran_out = fd < 0 && errno == EMFILE;
    struct rlimit limit;
    if (ran_out || (fd >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd + SPARE > limit.rlim_cur))
        bs_raise_descriptor_limit();
    errno = saved;
    return ran_out;
}
