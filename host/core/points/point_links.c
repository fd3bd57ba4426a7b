#include "core/points/point_links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/perf/event.h"
#include "core/points/uprobe_link.h"
#include "core/system/descriptors.h"

enum {
    RETURN_PROBE_BIT = 1,
    SEMAPHORE_SHIFT = 32,
    KERNEL_ENOTSUPP = 524,
    MOST_CLOSERS = 16,
    CLOSER_STACK_BYTES = 128 << 10,
};

static bool is_uprobe(enum bs_hook hook)
{
    return hook == BS_HOOK_UPROBE || hook == BS_HOOK_URETPROBE;
}

/* These functions return a link's descriptor, or -1 and errno. */
static int link_uprobes(int program, const struct bs_point_place *places, size_t count, pid_t pid)
{
    uint64_t *offsets = calloc(count, 3 * sizeof(*offsets));
    if (!offsets)
        return -1;
    uint64_t *semaphores = offsets + count, *cookies = semaphores + count;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = places[i].offset;
        semaphores[i] = places[i].semaphore;
        cookies[i] = places[i].site;
    }
    bool returns = places->hook == BS_HOOK_URETPROBE;
    int link = bs_uprobe_link_create(
        program, &(struct bs_uprobe_link){places->name, offsets, semaphores, cookies, count, returns, pid});
    free(offsets);
    return link;
}

int bs_point_event_open(const struct bs_point_place *place, pid_t pid)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .type = PERF_TYPE_TRACEPOINT, .config = place->id};
    if (place->hook < BS_HOOK_TRACEPOINT) {
        bool returns = place->hook == BS_HOOK_URETPROBE || place->hook == BS_HOOK_KRETPROBE;
        attr.type = place->id;
        attr.config = place->semaphore << SEMAPHORE_SHIFT | (returns ? RETURN_PROBE_BIT : 0);
        attr.config1 = (uintptr_t)place->name;
        attr.config2 = place->offset;
    }
    struct bs_event_place where = BS_ON_CPU(sched_getcpu());
    if (pid && is_uprobe(place->hook))
        where = (struct bs_event_place){.pid = pid, .cpu = -1, .group = -1};
    return bs_event_try_open(&attr, where);
}

static int link_perf_event(int program, const struct bs_point_place *place, pid_t pid)
{
    int event = bs_point_event_open(place, pid);
    if (event < 0)
        return -1;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = place->site);
    int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
    bs_close(&event);
    return link;
}

static int link_place(int program, const struct bs_point_place *place, pid_t pid)
{
    if (place->hook == BS_HOOK_FENTRY || place->hook == BS_HOOK_FEXIT) {
        LIBBPF_OPTS(bpf_link_create_opts, options, .tracing.cookie = place->site);
        return bpf_link_create(program, 0, place->hook == BS_HOOK_FEXIT ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY,
                               &options);
    }
    bool is_syscall = place->hook == BS_HOOK_SYSCALL_ENTER || place->hook == BS_HOOK_SYSCALL_EXIT;
    if (place->hook <= BS_HOOK_TRACEPOINT || (is_syscall && place->id))
        return link_perf_event(program, place, pid);
    return bpf_raw_tracepoint_open(place->hook == BS_HOOK_RESUME ? "sched_exit_tp" : NULL, program);
}

static size_t count_on_same_file(const struct bs_point_place *places, size_t count)
{
    size_t same = 1;
    while (same < count && places[same].hook == places->hook && strcmp(places[same].name, places->name) == 0)
        same++;
    return same;
}

static int explain(const struct bs_point_place *place, size_t count, struct bs_error *error)
{
    const char *others = count > 1 ? ", or another point in its file" : "";
    if (errno == KERNEL_ENOTSUPP)
        return bs_fail(error, BS_UNSUPPORTED, "this kernel cannot put a probe at %s%s", place->title, others);
    return bs_fail_kernel(error, errno, BS_NEEDS_TRACING | BS_NEEDS_SYS_ADMIN, "cannot attach to %s%s",
                          place->title, others);
}

int bs_point_links_attach(bs_point_links *links, struct bs_point_programs *programs,
                          const struct bs_point_place *places, size_t count, pid_t pid, int group,
                          struct bs_error *error)
{
    for (size_t done = 0; done < count;) {
        const struct bs_point_place *place = &places[done];
        int program = bs_point_programs_for(programs, place->hook, place->id, error);
        struct bs_point_link *link = program < 0 ? NULL : BS_PUSH(links, error);
        if (!link)
            return -1;
        bool shares = is_uprobe(place->hook) && bs_point_programs_share_links(programs);
        size_t taken = shares ? count_on_same_file(place, count - done) : 1;
        link->group = group;
        link->is_twin = place->hook == BS_HOOK_EXIT_TWIN;
        link->fd = shares ? link_uprobes(program, place, taken, pid) : link_place(program, place, pid);
        if (link->fd < 0) {
            links->count--;
            if (place->hook != BS_HOOK_RESUME || errno != ENOENT)
                return explain(place, taken, error);
        }
        bs_make_room_for_descriptors(link->fd);
        done += taken;
    }
    return 0;
}

struct closing {
    struct bs_point_link *links;
    size_t count, next;
};

static void *close_links(void *context)
{
    struct closing *closing = context;
    for (size_t i; (i = __atomic_fetch_add(&closing->next, 1, __ATOMIC_RELAXED)) < closing->count;)
        bs_close(&closing->links[i].fd);
    return NULL;
}

/* Closing a link waits for a grace period or two, and links that are closed together share those. */
static void close_together(struct bs_point_link *links, size_t count)
{
    /* A tracepoint waits for one more if it loses its first program before its second. */
    for (size_t i = 0; i < count; i++)
        if (links[i].is_twin)
            bs_close(&links[i].fd);
    struct closing closing = {links, count, 0};
    pthread_t closers[MOST_CLOSERS];
    size_t started = 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (started + 1 < MIN(count, MOST_CLOSERS) &&
           pthread_create(&closers[started], &attributes, close_links, &closing) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    close_links(&closing);
    while (started > 0)
        pthread_join(closers[--started], NULL);
}

static bool is_among(int group, const int64_t *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (groups[i] == group)
            return true;
    return false;
}

void bs_point_links_detach(bs_point_links *links, const int64_t *groups, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; groups && i < links->count; i++) {
        struct bs_point_link link = links->items[i];
        if (!is_among(link.group, groups, count)) {
            links->items[i] = links->items[kept];
            links->items[kept++] = link;
        }
    }
    if (kept < links->count)
        close_together(links->items + kept, links->count - kept);
    links->count = kept;
}
