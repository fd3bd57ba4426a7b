/* Programs on sockets and perf events. A BPF iterator finds them in one walk of all open files, which takes
 * no lock that a stuck process can hold. */
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "core/base/hash_table.h"
#include "core/bpf/attachments.h"
#include "core/bpf/kept_program.h"
#include "core/bpf/task_iterator.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"
#include "file_places.h"
#include "file_places.skel.h"

static const char WHAT[] = "the program that looks at sockets and perf events";

static _Thread_local struct bs_kept_program finder;

static int relocate_finder(struct bs_error *error)
{
    struct file_places_bpf *skeleton = file_places_bpf__open_and_load();
    if (!skeleton)
        return bs_fail_load(error, errno, BS_NEEDS_TRACING, WHAT);
    int target = libbpf_find_vmlinux_btf_id("task_file", BPF_TRACE_ITER);
    if (target > 0)
        bs_program_keep(&finder, skeleton->progs.bpfscript_files, target);
    file_places_bpf__destroy(skeleton);
    return target > 0 ? 0 : bs_fail_load(error, target, BS_NEEDS_TRACING, WHAT);
}

/* Returns a descriptor. */
static int begin_walk(struct bs_error *error)
{
    if (!finder.length && relocate_finder(error) < 0)
        return -1;
    int program = bs_kept_program_load(&finder);
    if (program < 0)
        return bs_fail_load(error, program, BS_NEEDS_TRACING, WHAT);
    int walk = bs_task_iterator_open(program, 0);
    bs_close(&program);
    return walk >= 0 ? walk : bs_fail_load(error, errno, BS_NEEDS_TRACING, WHAT);
}

static const char *kind_of_socket(const struct file_place *place)
{
    switch (place->family) {
    case AF_INET:
    case AF_INET6:
        return place->protocol == IPPROTO_TCP ? "tcp" : place->protocol == IPPROTO_UDP ? "udp" : "ip";
    case AF_UNIX:
        return "unix";
    case AF_NETLINK:
        return "netlink";
    case AF_PACKET:
        return "packet";
    default:
        return "other";
    }
}

static void name_socket(const struct file_place *place, char *name, size_t room)
{
    const char *kind = kind_of_socket(place);
    if (place->name[0])
        snprintf(name, room, "%s:%s", kind, place->name);
    else if (place->port && (place->protocol == IPPROTO_TCP || place->protocol == IPPROTO_UDP))
        snprintf(name, room, "%s:%llu", kind, place->port);
    else
        snprintf(name, room, "%s", kind);
}

static int add_place(bs_attachments *found, const struct file_place *place, struct bs_error *error)
{
    static const char *const kinds[] = {
        [PLACE_SOCKET] = "socket",
        [PLACE_REUSEPORT] = "reuseport",
        [PLACE_FANOUT] = "fanout",
        [PLACE_PERF_EVENT] = "perf_event",
    };
    struct bs_attachment *attachment =
        bs_attachments_add(found, place->program, kinds[place->kind], place->name, NULL, error);
    if (!attachment)
        return -1;
    if (place->kind != PLACE_PERF_EVENT)
        name_socket(place, attachment->target, sizeof(attachment->target));
    attachment->netns = place->netns;
    attachment->has_event = place->kind == PLACE_PERF_EVENT;
    attachment->event_type = place->event_type;
    attachment->event_config = place->event_config;
    attachment->pid = (int)place->pid;
    memcpy(attachment->comm, place->comm, sizeof(attachment->comm));
    return 0;
}

/* A server's connections inherit its filter, and a profiler has an event on each CPU. */
static int add_unless_seen(bs_attachments *found, struct bs_hash_table *seen, const struct file_place *place,
                           struct bs_error *error)
{
    size_t before = seen->count;
    if (!bs_hash_table_add(seen, place, sizeof(*place), 0, SIZE_MAX))
        return bs_fail_memory(error);
    return seen->count > before ? add_place(found, place, error) : 0;
}

static int read_walk(bs_attachments *found, int walk, struct bs_error *error)
{
    size_t room = bs_task_iterator_batch_bytes();
    struct file_place *batch = malloc(room);
    if (!batch)
        return bs_fail_memory(error);
    struct bs_hash_table seen = {0};
    int result = 0;
    ssize_t length;
    while (result == 0 && (length = bs_task_iterator_read(walk, batch, room)) != 0) {
        if (length < 0)
            result = bs_fail_errno(error, errno, "cannot look at sockets and perf events");
        for (ssize_t i = 0; result == 0 && i < length / (ssize_t)sizeof(*batch); i++)
            result = add_unless_seen(found, &seen, &batch[i], error);
    }
    bs_hash_table_free(&seen);
    free(batch);
    return result;
}

int bs_attachments_of_files(bs_attachments *found, struct bs_error *error)
{
    int walk = begin_walk(error);
    int result = walk < 0 ? -1 : read_walk(found, walk, error);
    bs_close(&walk);
    return result;
}
