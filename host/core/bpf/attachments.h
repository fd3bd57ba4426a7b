/*
 * Where programs are attached. The kernel has no one list of that, so each function asks one kind of place
 * and appends what it finds. Places that go away meanwhile are passed over.
 */
#ifndef BS_ATTACHMENTS_H
#define BS_ATTACHMENTS_H

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/base/array.h"
#include "core/bpf/attachment.h"

typedef BS_ARRAY(struct bs_attachment) bs_attachments;

struct bs_attachment *bs_attachments_add(bs_attachments *found, uint32_t program, const char *kind,
                                         const char *target, const char *hook, struct bs_error *error);

/* Sets its `target`. */
void bs_attachment_name(struct bs_attachment *attachment, const char *target);

/* As libbpf's, but it also knows the newer hooks of cgroups and interfaces. NULL for others. */
const char *bs_attach_type_name(uint32_t type);

/* Appends a copy of `place` for each program on one hook of a descriptor, or of an interface's index. */
int bs_attachments_query(bs_attachments *found, int target, uint32_t attach_type,
                         const struct bs_attachment *place, struct bs_error *error);

/* Calls `visit` with a descriptor of each link, until it fails. */
int bs_visit_links(void *context, int (*visit)(void *, int, struct bs_error *), struct bs_error *error);

/* The same for each map of a wanted type. */
int bs_visit_maps(void *context, bool (*is_wanted)(uint32_t type),
                  int (*visit)(void *, int, const struct bpf_map_info *, struct bs_error *),
                  struct bs_error *error);

int bs_attachments_of_links(bs_attachments *found, struct bs_error *error);
int bs_attachments_of_arrays(bs_attachments *found, struct bs_error *error);

/* Devmaps, cpumaps and, from Linux 5.18, sockmaps. */
int bs_attachments_of_network_maps(bs_attachments *found, struct bs_error *error);

/* Sockets and sampling perf events that processes have open, each kind of place once for a process. */
int bs_attachments_of_files(bs_attachments *found, struct bs_error *error);

/* Schedulers, congestion controls and the like, while they are registered. */
int bs_attachments_of_struct_ops(bs_attachments *found, struct bs_error *error);

/* XDP, tc, tcx and netkit, in this thread's network namespace: of one interface; or for NULL of all, and the
 * namespace's own hooks. */
int bs_attachments_of_interfaces(bs_attachments *found, const char *device, struct bs_error *error);

struct bs_namespace {
    const char *path;
    uint32_t inode;
};

/* The same in each of these network namespaces. */
int bs_attachments_of_namespaces(bs_attachments *found, const struct bs_namespace *namespaces, size_t count,
                                 const char *device, struct bs_error *error);

/* A folder of cgroup v2, and every cgroup under it. */
int bs_attachments_of_cgroups(bs_attachments *found, const char *mount, struct bs_error *error);

/* The tracepoint, kprobe or uprobe behind a process's perf event descriptor. */
int bs_attachments_of_perf_event(bs_attachments *found, pid_t pid, int fd, struct bs_error *error);

#endif
