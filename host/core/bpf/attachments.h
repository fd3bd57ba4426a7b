/*
 * Where programs are attached. The kernel has no one list of that, so each function asks one kind of place
 * and appends what it finds. Places that go away meanwhile are passed over.
 */
#ifndef BS_ATTACHMENTS_H
#define BS_ATTACHMENTS_H

#include <stdint.h>
#include <sys/types.h>

#include "core/base/array.h"
#include "core/bpf/attachment.h"

typedef BS_ARRAY(struct bs_attachment) bs_attachments;

struct bs_attachment *bs_attachments_add(bs_attachments *found, uint32_t program, const char *kind,
                                         const char *target, const char *hook, struct bs_error *error);

/* Appends the programs on one hook of a cgroup's descriptor or an interface's index. */
int bs_attachments_query(bs_attachments *found, int place, uint32_t attach_type, const char *kind,
                         const char *target, const char *hook, struct bs_error *error);

/* Calls `visit` with a descriptor of each link or map, until it fails. */
int bs_visit_each(void *context, int (*next)(uint32_t, uint32_t *), int (*open_id)(uint32_t),
                  int (*visit)(void *, int, struct bs_error *), struct bs_error *error);

int bs_attachments_of_links(bs_attachments *found, struct bs_error *error);
int bs_attachments_of_arrays(bs_attachments *found, struct bs_error *error);

/* Schedulers, congestion controls and the like, while they are registered. */
int bs_attachments_of_struct_ops(bs_attachments *found, struct bs_error *error);

/* XDP, tc, tcx and netkit, in this network namespace: of one interface, or of all for NULL. */
int bs_attachments_of_interfaces(bs_attachments *found, const char *device, struct bs_error *error);

/* Every cgroup under a cgroup2 mount. */
int bs_attachments_of_cgroups(bs_attachments *found, const char *mount, struct bs_error *error);

/* The tracepoint, kprobe or uprobe behind a process's perf event descriptor. */
int bs_attachments_of_perf_event(bs_attachments *found, pid_t pid, int fd, struct bs_error *error);

#endif
