/* System calls that glibc wraps only from 2.36 on. */
#ifndef BS_SYSCALLS_H
#define BS_SYSCALLS_H

#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int bs_pidfd_open(int pid)
{
    return (int)syscall(__NR_pidfd_open, pid, 0);
}

static inline int bs_pidfd_send_signal(int pidfd, int signal)
{
    return (int)syscall(__NR_pidfd_send_signal, pidfd, signal, NULL, 0);
}

static inline int bs_close_range(unsigned first, unsigned last)
{
    return (int)syscall(__NR_close_range, first, last, 0);
}

static inline int bs_fsopen(const char *filesystem, unsigned flags)
{
    return (int)syscall(__NR_fsopen, filesystem, flags);
}

static inline int bs_fsconfig(int context, unsigned command)
{
    return (int)syscall(__NR_fsconfig, context, command, NULL, NULL, 0);
}

static inline int bs_fsmount(int context, unsigned flags, unsigned attributes)
{
    return (int)syscall(__NR_fsmount, context, flags, attributes);
}

#endif
