#include "core/system/kernel_error.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

#include "core/system/features.h"
#include "core/system/libbpf_log.h"
#include "core/system/privilege.h"

/* Whatever keeps libbpf from the kernel's types, it says "No such process". */
static bool explain_kernel_types(struct bs_error *error)
{
    if (error->code != ESRCH || !strstr(error->detail, "failed to find valid kernel BTF"))
        return false;
    bool absent = access("/sys/kernel/btf/vmlinux", F_OK) < 0 && errno == ENOENT;
    error->kind = absent ? BS_UNSUPPORTED : BS_SYSTEM;
    bs_error_append(error, absent ? ": this kernel has no BTF (CONFIG_DEBUG_INFO_BTF)"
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

int bs_fail_kernel(struct bs_error *error, int code, enum bs_needs needs, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bs_error_describe(error, code, format, arguments);
    va_end(arguments);
    /* libbpf tries a map again without its BTF, and returns the second error. */
    if (error->code == EINVAL && bs_libbpf_log_lacked_memory())
        error->code = ENOMEM;
    bs_libbpf_log_take(error->detail, sizeof(error->detail));
    if (explain_kernel_types(error))
        return -1;

    const char *missing = error->kind == BS_PERMISSION ? missing_capabilities(needs) : NULL;
    if (missing) {
        bs_error_append(error, ": missing ");
        bs_error_append(error, missing);
        bs_error_append(error, bs_in_user_namespace() ? " (run as root, outside this user namespace)"
                                                      : " (run as root)");
        return -1;
    }
    if (error->code == EPERM && bs_bpf_memory_is_limited()) {
        bs_error_append(
            error,
            ": before Linux 5.11, BPF needs CAP_SYS_RESOURCE or a higher limit on locked memory (ulimit -l)");
        return -1;
    }
    if (error->kind == BS_PERMISSION)
        error->kind = BS_UNSUPPORTED;
    bs_error_append_cause(error);
    return -1;
}

int bs_fail_load(struct bs_error *error, int code, enum bs_needs needs, const char *what)
{
    bs_fail_kernel(error, code, needs, "cannot load %s", what);
    if (error->code == EINVAL || error->kind == BS_NOT_FOUND)
        error->kind = BS_UNSUPPORTED;
    return -1;
}
