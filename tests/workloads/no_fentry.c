// build: -shared -fPIC
/* A library to preload. As some kernels do by policy, it refuses to load fentry, fexit and freplace programs.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/syscall.h>

static bool needs_trampoline(const union bpf_attr *program)
{
    __u32 hook = program->expected_attach_type;
    return program->prog_type == BPF_PROG_TYPE_EXT || (program->prog_type == BPF_PROG_TYPE_TRACING &&
                                                       (hook == BPF_TRACE_FENTRY || hook == BPF_TRACE_FEXIT));
}

/* libc has no function for bpf(2), so libbpf calls this one. */
long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_bpf && (int)words[0] == BPF_PROG_LOAD && needs_trampoline((void *)words[1])) {
        errno = EPERM;
        return -1;
    }
    long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
