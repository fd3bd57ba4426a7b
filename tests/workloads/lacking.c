// build: -shared -fPIC
/*
 * A library to preload, which makes the kernel seem to lack what $LACKING names:
 *
 *   fentry        it refuses to load fentry, fexit and freplace programs, as some kernels do by policy
 *   bpf           it refuses every BPF command, as for a user without CAP_BPF
 *   task_filter   it cannot iterate over the threads of one process, as before Linux 6.1
 *   format_lost   it does not know PERF_FORMAT_LOST, as before Linux 6.0
 *   processes     it starts one reader process and no more, as at a cgroup's limit
 *   steady_trie   every fifth answer for a map's next key is that there is none, as when a trie is changing
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

static bool needs_trampoline(const union bpf_attr *program)
{
    __u32 hook = program->expected_attach_type;
    return program->prog_type == BPF_PROG_TYPE_EXT || (program->prog_type == BPF_PROG_TYPE_TRACING &&
                                                       (hook == BPF_TRACE_FENTRY || hook == BPF_TRACE_FEXIT));
}

static bool iterates_over_some(const union bpf_attr *link)
{
    return link->link_create.attach_type == BPF_TRACE_ITER && link->link_create.iter_info_len;
}

/* An errno, or 0. */
static int refusal(long number, const long *words)
{
    static int next_keys;
    const char *lacking = getenv("LACKING") ?: "";
    if (number == SYS_bpf && strcmp(lacking, "fentry") == 0)
        return (int)words[0] == BPF_PROG_LOAD && needs_trampoline((void *)words[1]) ? EPERM : 0;
    if (number == SYS_bpf && strcmp(lacking, "bpf") == 0)
        return EPERM;
    if (number == SYS_bpf && strcmp(lacking, "task_filter") == 0)
        return (int)words[0] == BPF_LINK_CREATE && iterates_over_some((void *)words[1]) ? E2BIG : 0;
    if (number == SYS_bpf && strcmp(lacking, "steady_trie") == 0)
        return (int)words[0] == BPF_MAP_GET_NEXT_KEY && ++next_keys % 5 == 0 ? ENOENT : 0;
    if (number == SYS_perf_event_open && strcmp(lacking, "format_lost") == 0)
        return ((struct perf_event_attr *)words[0])->read_format & PERF_FORMAT_LOST ? EINVAL : 0;
    return 0;
}

int clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
    static int calls;
    if (strcmp(getenv("LACKING") ?: "", "processes") == 0 && calls++) {
        errno = EAGAIN;
        return -1;
    }
    int (*next)(int (*)(void *), void *, int, void *, ...) = dlsym(RTLD_NEXT, "clone");
    return next(function, stack, flags, argument);
}

/* libc has no functions of their own for those two calls. */
long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    int code = refusal(number, words);
    if (code) {
        errno = code;
        return -1;
    }
    long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
