#include "core/recorder/offcpu/system_calls.h"

#include <string.h>

#include "core/base/array.h"
#include "core/system/syscall_numbers.h"

enum {
    MAX_VARIANTS = 12
};

static const struct call_family {
    enum offcpu_call call;
    const char *name; /* NULL if each keeps its own */
    const char *variants[MAX_VARIANTS];
} FAMILIES[] = {
    {CALL_ON_FILE,
     "read",
     {"read", "readv", "pread64", "preadv", "preadv2", "recvfrom", "recvmsg", "recvmmsg"}},
    {CALL_WRITE,
     "write",
     {"write", "writev", "pwrite64", "pwritev", "pwritev2", "sendto", "sendmsg", "sendmmsg"}},
    {CALL_ON_FILE, "accept", {"accept", "accept4"}},
    {CALL_ON_FILE,
     NULL,
     {"fsync", "fdatasync", "syncfs", "sync_file_range", "ftruncate", "fallocate", "getdents", "getdents64",
      "ioctl", "lseek", "readahead", "fadvise64"}},
    {CALL_CONNECT, NULL, {"connect"}},
    {CALL_FLOCK, NULL, {"flock"}},
    {CALL_FCNTL, NULL, {"fcntl"}},
    {CALL_EPOLL, "epoll", {"epoll_wait", "epoll_pwait", "epoll_pwait2"}},
    {CALL_POLL, "poll", {"poll", "ppoll"}},
    {CALL_SELECT, "select", {"select", "pselect6"}},
    {CALL_FUTEX, NULL, {"futex"}},
    {CALL_WAIT4, NULL, {"wait4"}},
    {CALL_WAITID, NULL, {"waitid"}},
    {CALL_CLONE, NULL, {"vfork", "clone", "clone3"}},
    {CALL_SLEEP, "timer", {"nanosleep", "clock_nanosleep"}},
    {CALL_RESTART, NULL, {"restart_syscall"}},
    {CALL_OTHER, "open", {"open", "openat", "openat2", "creat"}},
    {CALL_OTHER, "signal", {"pause", "rt_sigsuspend", "rt_sigtimedwait"}},
};

static const struct call_family *family_of(const char *name)
{
    static const struct call_family other = {.call = CALL_OTHER};
    for (size_t i = 0; i < BS_LENGTH(FAMILIES); i++)
        for (size_t j = 0; j < MAX_VARIANTS && FAMILIES[i].variants[j]; j++)
            if (!strcmp(FAMILIES[i].variants[j], name))
                return &FAMILIES[i];
    return &other;
}

void bs_system_calls_classify(__u8 calls[OFFCPU_SYSTEM_CALLS])
{
    for (const struct bs_syscall_number *known = bs_syscall_numbers; known->name; known++)
        if (known->number < OFFCPU_SYSTEM_CALLS)
            calls[known->number] = family_of(known->name)->call;
}

void bs_system_calls_name(const char *names[OFFCPU_SYSTEM_CALLS])
{
    for (const struct bs_syscall_number *known = bs_syscall_numbers; known->name; known++) {
        const char *shared = family_of(known->name)->name;
        if (known->number < OFFCPU_SYSTEM_CALLS)
            names[known->number] = shared ? shared : known->name;
    }
}
