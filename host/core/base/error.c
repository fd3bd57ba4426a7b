#include "core/base/error.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

void bs_error_describe(struct bs_error *error, int code, const char *format, va_list arguments)
{
    error->code = abs(code) == KERNEL_ENOTSUPP ? EOPNOTSUPP : abs(code);
    error->kind = kind_of(error->code);
    error->hint = NULL;
    error->detail[0] = '\0';
    vsnprintf(error->message, sizeof(error->message), format, arguments);
}

void bs_error_append(struct bs_error *error, const char *text)
{
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof(error->message) - used, "%s", text);
}

void bs_error_append_cause(struct bs_error *error)
{
    char buffer[128];
    libbpf_strerror(error->code, buffer, sizeof(buffer));
    bs_error_append(error, ": ");
    bs_error_append(error, error->code >= __LIBBPF_ERRNO__START
                               ? buffer
                               : strerror_r(error->code, buffer, sizeof(buffer)));
}

int bs_fail(struct bs_error *error, enum bs_error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bs_error_describe(error, 0, format, arguments);
    va_end(arguments);
    error->kind = kind;
    return -1;
}

int bs_fail_errno(struct bs_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bs_error_describe(error, code, format, arguments);
    va_end(arguments);
    bs_error_append_cause(error);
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
