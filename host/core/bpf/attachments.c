#include "core/bpf/attachments.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/bpf/kernel_maps.h"
#include "core/bpf/link_target.h"
#include "core/bpf/program.h"
#include "core/system/cgroups.h"
#include "core/system/descriptors.h"

/* The kernel's limit on one hook. */
enum {
    MAX_PROGRAMS_ON_HOOK = 64
};

/* Link types and attach types that are newer than the headers that we build with. */
enum {
    FIRST_NEWER_LINK_TYPE = 10,
    LINK_TYPE_TCX = 11,
    LINK_TYPE_NETKIT = 13,
    LINK_TYPE_SOCKMAP = 14,
    PERF_LINK_OF_EVENT = 6,
    KNOWN_ATTACH_TYPES = 56,
};

static const char *const newer_link_types[] = {"netfilter", "tcx",     "uprobe_multi",
                                               "netkit",    "sockmap", "tracing_multi"};

static const char *const newer_hooks[KNOWN_ATTACH_TYPES] = {
    [46] = "ingress",
    [47] = "egress",
    [49] = "cgroup_unix_connect",
    [50] = "cgroup_unix_sendmsg",
    [51] = "cgroup_unix_recvmsg",
    [52] = "cgroup_unix_getpeername",
    [53] = "cgroup_unix_getsockname",
    [54] = "primary",
    [55] = "peer",
};

/* The kernel's bpf_link_info, for those types. */
union link_info {
    struct bpf_link_info known;
    struct {
        uint32_t type, id, program, padding;
        union {
            struct {
                uint32_t place, attach_type;
            } hook;
            struct {
                uint32_t kind, padding;
                uint64_t config;
                uint32_t type;
            } event;
        };
    } newer;
};

const char *bs_attach_type_name(uint32_t type)
{
    return type < KNOWN_ATTACH_TYPES && newer_hooks[type] ? newer_hooks[type]
                                                          : libbpf_bpf_attach_type_str(type);
}

void bs_attachment_name(struct bs_attachment *attachment, const char *target)
{
    snprintf(attachment->target, sizeof(attachment->target), "%s", target);
}

struct bs_attachment *bs_attachments_add(bs_attachments *found, uint32_t program, const char *kind,
                                         const char *target, const char *hook, struct bs_error *error)
{
    struct bs_attachment *attachment = BS_PUSH(found, error);
    if (attachment) {
        *attachment = (struct bs_attachment){.program = program, .kind = kind, .hook = hook};
        bs_attachment_name(attachment, target);
    }
    return attachment;
}

int bs_attachments_query(bs_attachments *found, int target, uint32_t attach_type,
                         const struct bs_attachment *place, struct bs_error *error)
{
    uint32_t ids[MAX_PROGRAMS_ON_HOOK] = {0}, count = MAX_PROGRAMS_ON_HOOK;
    /* A kernel that lacks the hook has nothing on it. */
    if (bpf_prog_query(target, attach_type, 0, NULL, ids, &count) < 0)
        return 0;
    for (uint32_t i = 0; i < count && i < MAX_PROGRAMS_ON_HOOK; i++) {
        struct bs_attachment *attachment = BS_PUSH(found, error);
        if (!attachment)
            return -1;
        *attachment = *place;
        attachment->program = ids[i];
    }
    return 0;
}

static const char *link_kind(uint32_t type)
{
    if (type - FIRST_NEWER_LINK_TYPE < BS_LENGTH(newer_link_types))
        return newer_link_types[type - FIRST_NEWER_LINK_TYPE];
    return libbpf_bpf_link_type_str(type) ?: "link";
}

/* These two kinds give their target's name when asked again, with room for it. */
static void read_link_name(int fd, uint32_t type, char *name, uint32_t room)
{
    struct bpf_link_info info = {0};
    uint32_t size = sizeof(info);
    if (type == BPF_LINK_TYPE_ITER) {
        info.iter.target_name = (uintptr_t)name;
        info.iter.target_name_len = room;
    } else {
        info.raw_tracepoint.tp_name = (uintptr_t)name;
        info.raw_tracepoint.tp_name_len = room;
    }
    bpf_obj_get_info_by_fd(fd, &info, &size);
}

static int read_link_target(int fd, const union link_info *info, struct bs_attachment *link,
                            struct bs_error *error)
{
    const struct bpf_link_info *known = &info->known;
    switch (known->type) {
    case BPF_LINK_TYPE_RAW_TRACEPOINT:
    case BPF_LINK_TYPE_ITER:
        read_link_name(fd, known->type, link->target, sizeof(link->target));
        break;
    case BPF_LINK_TYPE_TRACING:
        link->hook = libbpf_bpf_attach_type_str(known->tracing.attach_type);
        link->other = known->tracing.target_obj_id;
        link->function = known->tracing.target_btf_id;
        return bs_link_target_complete(fd, link, error);
    case BPF_LINK_TYPE_CGROUP:
        link->place = (uint32_t)known->cgroup.cgroup_id;
        link->hook = bs_attach_type_name(known->cgroup.attach_type);
        break;
    case BPF_LINK_TYPE_XDP:
        link->place = known->xdp.ifindex;
        break;
    case BPF_LINK_TYPE_NETNS:
    case LINK_TYPE_TCX:
    case LINK_TYPE_NETKIT:
    case LINK_TYPE_SOCKMAP:
        link->place = info->newer.hook.place;
        link->hook = bs_attach_type_name(info->newer.hook.attach_type);
        link->netns = known->type == BPF_LINK_TYPE_NETNS ? link->place : 0;
        break;
    case BPF_LINK_TYPE_PERF_EVENT:
        link->has_event = info->newer.event.kind == PERF_LINK_OF_EVENT;
        link->event_type = info->newer.event.type;
        link->event_config = info->newer.event.config;
        break;
    default:
        break;
    }
    return 0;
}

static int add_link(void *found, int fd, struct bs_error *error)
{
    union link_info info;
    memset(&info, 0, sizeof(info));
    uint32_t size = sizeof(info);
    if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0 || !info.known.prog_id)
        return 0;
    struct bs_attachment *link =
        bs_attachments_add(found, info.known.prog_id, link_kind(info.known.type), "", NULL, error);
    if (!link)
        return -1;
    link->link = info.known.id;
    return read_link_target(fd, &info, link, error);
}

/* A link or map that has just gone, or that a security policy keeps from us, is left out. */
static int fail_unless_out_of_reach(int code, struct bs_error *error)
{
    if (code == -EMFILE || code == -ENFILE || code == -ENOMEM)
        return bs_fail_errno(error, code, "cannot see where programs are attached");
    return 0;
}

int bs_visit_links(void *context, int (*visit)(void *, int, struct bs_error *), struct bs_error *error)
{
    bs_ids ids = {0};
    int result = bs_list_ids(bpf_link_get_next_id, &ids, error);
    for (size_t i = 0; result == 0 && i < ids.count; i++) {
        int fd = bpf_link_get_fd_by_id(ids.items[i]);
        result = fd < 0 ? fail_unless_out_of_reach(fd, error) : visit(context, fd, error);
        bs_close(&fd);
    }
    free(ids.items);
    return result;
}

int bs_visit_maps(void *context, bool (*is_wanted)(uint32_t type),
                  int (*visit)(void *, int, const struct bpf_map_info *, struct bs_error *),
                  struct bs_error *error)
{
    bs_ids ids = {0};
    int result = bs_list_ids(bpf_map_get_next_id, &ids, error);
    for (size_t i = 0; result == 0 && i < ids.count; i++) {
        uint32_t type = bs_map_known_type(ids.items[i]);
        if (type != BPF_MAP_TYPE_UNSPEC && !is_wanted(type))
            continue;
        struct bpf_map_info info;
        int fd = bs_map_descriptor(ids.items[i], 0, &info);
        if (fd < 0)
            result = fail_unless_out_of_reach(fd, error);
        else if (is_wanted(info.type))
            result = visit(context, fd, &info, error);
        bs_close(&fd);
    }
    free(ids.items);
    return result;
}

int bs_attachments_of_links(bs_attachments *found, struct bs_error *error)
{
    return bs_visit_links(found, add_link, error);
}

static int add_cgroup(void *found, const struct bs_cgroup *cgroup, struct bs_error *error)
{
    int fd = open(cgroup->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), result = 0;
    struct bs_attachment place = {.kind = "cgroup", .place = (uint32_t)cgroup->id};
    bs_attachment_name(&place, cgroup->path);
    for (uint32_t type = 0; fd >= 0 && result == 0 && type < KNOWN_ATTACH_TYPES; type++) {
        place.hook = bs_attach_type_name(type);
        if (place.hook && strstr(place.hook, "cgroup"))
            result = bs_attachments_query(found, fd, type, &place, error);
    }
    bs_close(&fd);
    return result;
}

int bs_attachments_of_cgroups(bs_attachments *found, const char *mount, struct bs_error *error)
{
    return bs_cgroups_visit(AT_FDCWD, mount, add_cgroup, found, error);
}

int bs_attachments_of_perf_event(bs_attachments *found, pid_t pid, int fd, struct bs_error *error)
{
    static const char *const kinds[] = {
        [BPF_FD_TYPE_RAW_TRACEPOINT] = "raw_tracepoint",
        [BPF_FD_TYPE_TRACEPOINT] = "tracepoint",
        [BPF_FD_TYPE_KPROBE] = "kprobe",
        [BPF_FD_TYPE_KRETPROBE] = "kretprobe",
        [BPF_FD_TYPE_UPROBE] = "uprobe",
        [BPF_FD_TYPE_URETPROBE] = "uretprobe",
    };
    char name[256] = "", target[sizeof(name) + 32];
    uint32_t length = sizeof(name), program = 0, type = 0;
    __u64 offset = 0, address = 0;
    int result = bpf_task_fd_query(pid, fd, 0, name, &length, &program, &type, &offset, &address);
    if ((result < 0 && result != -ENOSPC) || type >= BS_LENGTH(kinds))
        return 0;
    snprintf(target, sizeof(target), offset ? "%s+0x%llx" : "%s", name, offset);
    return bs_attachments_add(found, program, kinds[type], target, NULL, error) ? 0 : -1;
}
