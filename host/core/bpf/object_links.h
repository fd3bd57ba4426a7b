/*
 * Attaches the programs of an object. Only a descriptor holds each attachment, so none outlives the process,
 * and none takes the place of another's program. Failures read "cannot attach it: why" or "cannot count it:
 * why", and the caller knows what "it" is.
 */
#ifndef BS_OBJECT_LINKS_H
#define BS_OBJECT_LINKS_H

#include "core/bpf/object.h"
#include "core/perf/event.h"

enum bs_device_hook {
    BS_XDP,
    BS_TC_INGRESS,
    BS_TC_EGRESS,
};

/* After `init`, one of the functions below attaches it. It has to be closed even if that fails. */
struct bs_object_link {
    struct bs_object *object; /* kept, since libbpf's link to a USDT point refers to it */
    struct bpf_program *program;
    struct bpf_link *libbpf;
    int fd;
    int process; /* that made it */
};

void bs_object_link_init(struct bs_object_link *link, struct bs_object *object, size_t program);
void bs_object_link_close(struct bs_object_link *link);

/* Where libbpf takes the name of the program's section to mean. */
int bs_object_link_section(struct bs_object_link *link, struct bs_error *error);

int bs_object_link_raw_tracepoint(struct bs_object_link *link, const char *name, struct bs_error *error);

/* A `pid` of -1 is every process. */
int bs_object_link_usdt(struct bs_object_link *link, int pid, const char *path, const char *provider,
                        const char *name, struct bs_error *error);

/* A tracepoint, kprobe, uprobe or sampled event. One with `enable_on_exec` is left for the exec to enable. */
int bs_object_link_event(struct bs_object_link *link, const struct perf_event_attr *attr,
                         struct bs_event_place place, const char *cgroup_folder, struct bs_error *error);

int bs_object_link_device(struct bs_object_link *link, const char *device, enum bs_device_hook hook,
                          struct bs_error *error);
int bs_object_link_cgroup(struct bs_object_link *link, const char *folder, struct bs_error *error);

#endif
