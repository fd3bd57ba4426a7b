#include "core/base/error.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/system/features.h"
#include "core/system/libbpf_log.h"
#include "core/system/privilege.h"

/* The kernel's own "not supported", which leaks out of bpf(2) and has no name in libc. */
enum {
    KERNEL_ENOTSUPP = 524
};

static enum bs_error_kind kind_of(int code)
{
    switch (code) {
    case EPERM:
    case EACCES:
        return BS_PERMISSION;
    case ENOENT:
    case ESRCH:
    case ENODEV:
        return BS_NOT_FOUND;
    case ENOSYS:
    case EOPNOTSUPP:
        return BS_UNSUPPORTED;
    case EMFILE:
    case ENFILE:
    case E2BIG:
    case EFBIG:
        return BS_LIMIT;
    case EINTR:
        return BS_INTERRUPTED;
    default:
        return BS_SYSTEM;
    }
}

__attribute__((format(printf, 3, 0))) static void describe(struct bs_error *error, int code,
                                                           const char *format, va_list arguments)
{
    error->code = abs(code) == KERNEL_ENOTSUPP ? EOPNOTSUPP : abs(code);
    error->kind = kind_of(error->code);
    error->hint = NULL;
    error->detail[0] = '\0';
    vsnprintf(error->message, sizeof(error->message), format, arguments);
}

static void append(struct bs_error *error, const char *text)
{
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof(error->message) - used, "%s", text);
}

static void append_cause(struct bs_error *error)
{
    char buffer[128];
    libbpf_strerror(error->code, buffer, sizeof(buffer));
    append(error, ": ");
    append(error,
           error->code >= __LIBBPF_ERRNO__START ? buffer : strerror_r(error->code, buffer, sizeof(buffer)));
}

/* Whatever keeps libbpf from the kernel's types, it says "No such process". */
static bool explain_kernel_types(struct bs_error *error)
{
    if (error->code != ESRCH || !strstr(error->detail, "failed to find valid kernel BTF"))
        return false;
    bool absent = access("/sys/kernel/btf/vmlinux", F_OK) < 0 && errno == ENOENT;
    error->kind = absent ? BS_UNSUPPORTED : BS_SYSTEM;
    append(error, absent ? ": this kernel has no BTF (CONFIG_DEBUG_INFO_BTF)"
                         : ": cannot read the kernel's BTF, for lack of memory or descriptors");
    return true;
}

static const char *missing_capabilities(enum bs_needs needs)
{
    if (bs_has_capability(CAP_SYS_ADMIN))
        return NULL;
    if (needs & BS_NEEDS_SYS_ADMIN)
        return "CAP_SYS_ADMIN";
    bool bpf = (needs & BS_NEEDS_BPF) && !bs_has_capability(CAP_BPF);
    bool perfmon = (needs & BS_NEEDS_PERFMON) && !bs_has_capability(CAP_PERFMON);
    if (bpf)
        return perfmon ? "CAP_BPF and CAP_PERFMON" : "CAP_BPF";
    return perfmon ? "CAP_PERFMON" : NULL;
}

int bs_fail(struct bs_error *error, enum bs_error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, 0, format, arguments);
    va_end(arguments);
    error->kind = kind;
    return -1;
}

int bs_fail_errno(struct bs_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, code, format, arguments);
    va_end(arguments);
    append_cause(error);
    return -1;
}

int bs_fail_kernel(struct bs_error *error, int code, enum bs_needs needs, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, code, format, arguments);
    va_end(arguments);
    /* libbpf tries a map again without its BTF, and returns the second error. */
    if (error->code == EINVAL && bs_libbpf_lacked_memory())
        error->code = ENOMEM;
    bs_libbpf_log_take(error->detail, sizeof(error->detail));
    if (explain_kernel_types(error))
        return -1;

    const char *missing = error->kind == BS_PERMISSION ? missing_capabilities(needs) : NULL;
    if (missing) {
        append(error, ": missing ");
        append(error, missing);
        append(error,
               bs_in_user_namespace() ? " (run as root, outside this user namespace)" : " (run as root)");
        return -1;
    }
    if (error->code == EPERM && bs_bpf_memory_is_limited()) {
        append(
            error,
            ": before Linux 5.11, BPF needs CAP_SYS_RESOURCE or a higher limit on locked memory (ulimit -l)");
        return -1;
    }
    if (error->kind == BS_PERMISSION)
        error->kind = BS_UNSUPPORTED;
    append_cause(error);
    return -1;
}

int bs_fail_load(struct bs_error *error, int code, enum bs_needs needs, const char *what)
{
    bs_fail_kernel(error, code, needs, "cannot load %s", what);
    if (error->code == EINVAL || error->kind == BS_NOT_FOUND)
        error->kind = BS_UNSUPPORTED;
    return -1;
}

int bs_fail_memory(struct bs_error *error)
{
    return bs_fail_errno(error, ENOMEM, "out of memory");
}

bool bs_is_shortage(int code)
{
    return code == ENOMEM || code == EMFILE || code == ENFILE;
}
