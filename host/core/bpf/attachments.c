#include "core/bpf/attachments.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/bpf/link_target.h"
#include "core/bpf/program.h"
#include "core/system/cgroups.h"
#include "core/system/descriptors.h"

/* The kernel's limit on one hook. */
enum {
    MAX_PROGRAMS_ON_HOOK = 64
};

/* Link types that are newer than the headers that we build with, from 10 on. */
static const char *const newer_link_types[] = {"netfilter", "tcx", "uprobe_multi", "netkit", "sockmap"};
enum {
    FIRST_NEWER_LINK_TYPE = 10
};

struct bs_attachment *bs_attachments_add(bs_attachments *found, uint32_t program, const char *kind,
                                         const char *target, const char *hook, struct bs_error *error)
{
    struct bs_attachment *attachment = BS_PUSH(found, error);
    if (attachment) {
        *attachment = (struct bs_attachment){.program = program, .kind = kind, .hook = hook};
        snprintf(attachment->target, sizeof(attachment->target), "%s", target);
    }
    return attachment;
}

int bs_attachments_query(bs_attachments *found, int place, uint32_t attach_type, const char *kind,
                         const char *target, const char *hook, struct bs_error *error)
{
    uint32_t ids[MAX_PROGRAMS_ON_HOOK] = {0}, count = MAX_PROGRAMS_ON_HOOK;
    /* A kernel that lacks the hook has nothing on it. */
    if (bpf_prog_query(place, attach_type, 0, NULL, ids, &count) < 0)
        return 0;
    for (uint32_t i = 0; i < count && i < MAX_PROGRAMS_ON_HOOK; i++)
        if (!bs_attachments_add(found, ids[i], kind, target, hook, error))
            return -1;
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

static int add_link(void *found, int fd, struct bs_error *error)
{
    struct bpf_link_info info = {0};
    uint32_t size = sizeof(info);
    if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0 || !info.prog_id)
        return 0;
    struct bs_attachment *link =
        bs_attachments_add(found, info.prog_id, link_kind(info.type), "", NULL, error);
    if (!link)
        return -1;
    link->link = info.id;
    if (info.type == BPF_LINK_TYPE_RAW_TRACEPOINT || info.type == BPF_LINK_TYPE_ITER) {
        read_link_name(fd, info.type, link->target, sizeof(link->target));
    } else if (info.type == BPF_LINK_TYPE_TRACING) {
        link->hook = libbpf_bpf_attach_type_str(info.tracing.attach_type);
        link->other = info.tracing.target_obj_id;
        link->function = info.tracing.target_btf_id;
        return bs_link_target_complete(fd, link, error);
    } else if (info.type == BPF_LINK_TYPE_NETNS) {
        link->hook = libbpf_bpf_attach_type_str(info.netns.attach_type);
    }
    return 0;
}

static int add_array(void *found, int fd, struct bs_error *error)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info), program;
    if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0 || info.type != BPF_MAP_TYPE_PROG_ARRAY)
        return 0;
    for (uint32_t slot = 0; slot < info.max_entries; slot++) {
        if (bpf_map_lookup_elem(fd, &slot, &program) < 0)
            continue;
        struct bs_attachment *member =
            bs_attachments_add(found, program, "prog_array", info.name, NULL, error);
        if (!member)
            return -1;
        member->other = info.id;
        member->slot = slot;
    }
    return 0;
}

int bs_visit_each(void *context, int (*next)(uint32_t, uint32_t *), int (*open_id)(uint32_t),
                  int (*visit)(void *, int, struct bs_error *), struct bs_error *error)
{
    bs_ids ids = {0};
    int result = bs_list_ids(next, &ids, error);
    for (size_t i = 0; result == 0 && i < ids.count; i++) {
        int fd = open_id(ids.items[i]);
        if (fd >= 0)
            result = visit(context, fd, error);
        else if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM)
            result = bs_fail_errno(error, fd, "cannot see where programs are attached");
        bs_close(&fd);
    }
    free(ids.items);
    return result;
}

int bs_attachments_of_links(bs_attachments *found, struct bs_error *error)
{
    return bs_visit_each(found, bpf_link_get_next_id, bpf_link_get_fd_by_id, add_link, error);
}

int bs_attachments_of_arrays(bs_attachments *found, struct bs_error *error)
{
    return bs_visit_each(found, bpf_map_get_next_id, bpf_map_get_fd_by_id, add_array, error);
}

static int add_cgroup(void *found, const struct bs_cgroup *cgroup, struct bs_error *error)
{
    int fd = open(cgroup->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), result = 0;
    for (uint32_t type = 0; fd >= 0 && result == 0 && type < __MAX_BPF_ATTACH_TYPE; type++) {
        const char *hook = libbpf_bpf_attach_type_str(type);
        if (hook && strstr(hook, "cgroup"))
            result = bs_attachments_query(found, fd, type, "cgroup", cgroup->path, hook, error);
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
