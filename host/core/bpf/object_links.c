#include "core/bpf/object_links.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "core/system/features.h"
#include "core/system/privilege.h"

/* Older headers lack the attach types of tcx. */
static const int DEVICE_ATTACH_TYPES[] = {[BS_XDP] = BPF_XDP, [BS_TC_INGRESS] = 46, [BS_TC_EGRESS] = 47};

void bs_object_link_init(struct bs_object_link *link, struct bs_object *object, size_t program)
{
    *link = (struct bs_object_link){.object = object, .program = object->programs.items[program], .fd = -1};
    link->process = getpid();
    object->users++;
}

void bs_object_link_close(struct bs_object_link *link)
{
    /* A tool that lists links may have this one open too, and closing would then leave the device taken. */
    if (link->fd >= 0 && link->process == getpid())
        bpf_link_detach(link->fd);
    bpf_link__destroy(link->libbpf);
    bs_close(&link->fd);
    bs_object_free(link->object);
}

static int refused(int code, struct bs_error *error)
{
    return bs_fail_kernel(error, code, BS_NEEDS_TRACING, "cannot attach it");
}

int bs_object_link_section(struct bs_object_link *link, struct bs_error *error)
{
    link->libbpf = bpf_program__attach(link->program);
    if (!link->libbpf && errno == EOPNOTSUPP && bpf_program__type(link->program) == BPF_PROG_TYPE_KPROBE)
        return bs_fail(error, BS_UNSUPPORTED, "cannot attach it: this kernel has no fprobes (CONFIG_FPROBE)");
    return link->libbpf ? 0 : refused(errno, error);
}

int bs_object_link_raw_tracepoint(struct bs_object_link *link, const char *name, struct bs_error *error)
{
    link->libbpf = bpf_program__attach_raw_tracepoint(link->program, name);
    if (!link->libbpf && errno == ENOENT)
        return bs_fail(error, BS_NOT_FOUND, "cannot attach it: this kernel has no such tracepoint");
    return link->libbpf ? 0 : refused(errno, error);
}

int bs_object_link_usdt(struct bs_object_link *link, int pid, const char *path, const char *provider,
                        const char *name, struct bs_error *error)
{
    link->libbpf = bpf_program__attach_usdt(link->program, pid, path, provider, name, NULL);
    return link->libbpf ? 0 : refused(errno, error);
}

static int open_cgroup(const char *folder, struct bs_error *error)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? bs_fail_errno(error, errno, "cannot attach it") : fd;
}

int bs_object_link_event(struct bs_object_link *link, const struct perf_event_attr *attr,
                         struct bs_event_place place, const char *cgroup_folder, struct bs_error *error)
{
    if (cgroup_folder) {
        place.is_cgroup = true;
        place.pid = open_cgroup(cgroup_folder, error);
        if (place.pid < 0)
            return -1;
    }
    link->fd = bs_event_open(attr, place, "it", error);
    if (cgroup_folder)
        bs_close(&place.pid);
    if (link->fd < 0)
        return -1;
    if (ioctl(link->fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(link->program)) < 0) {
        if (errno == EACCES && attr->type == PERF_TYPE_TRACEPOINT)
            return bs_fail(error, BS_BAD_DATA, "cannot attach it: it reads past the tracepoint's fields");
        return refused(errno, error);
    }
    return !attr->enable_on_exec && ioctl(link->fd, PERF_EVENT_IOC_ENABLE, 0) < 0 ? refused(errno, error) : 0;
}

int bs_object_link_device(struct bs_object_link *link, const char *device, enum bs_device_hook hook,
                          struct bs_error *error)
{
    int index = (int)if_nametoindex(device);
    if (index == 0 && errno == ENODEV)
        return bs_fail(error, BS_NOT_FOUND, "cannot attach it: this network namespace has no such device");
    if (index == 0)
        return refused(errno, error);
    link->fd = bpf_link_create(bpf_program__fd(link->program), index, DEVICE_ATTACH_TYPES[hook], NULL);
    if (link->fd >= 0)
        return 0;
    if (hook == BS_XDP && (link->fd == -EBUSY || link->fd == -EEXIST))
        return bs_fail(error, BS_LIMIT, "cannot attach it: the device has an XDP program already");
    if (hook != BS_XDP && link->fd == -EINVAL) {
        bs_fail_old_kernel(error, "cannot attach it: tcx", "6.6");
        error->hint = "a tc filter that is added by netlink would stay if this process were killed";
        return -1;
    }
    return refused(link->fd, error);
}

int bs_object_link_cgroup(struct bs_object_link *link, const char *folder, struct bs_error *error)
{
    int cgroup = open_cgroup(folder, error);
    if (cgroup < 0)
        return -1;
    enum bpf_attach_type type = bpf_program__expected_attach_type(link->program);
    link->fd = bpf_link_create(bpf_program__fd(link->program), cgroup, type, NULL);
    bs_close(&cgroup);
    if (link->fd == -EPERM && bs_has_capability(CAP_NET_ADMIN))
        return bs_fail(error, BS_LIMIT,
                       "cannot attach it: the cgroup or one above it has a program that allows no others");
    return link->fd < 0 ? refused(link->fd, error) : 0;
}
