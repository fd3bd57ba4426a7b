/* Attaches a session's programs to their sites. Each link is only a descriptor, so none outlives the process.
 */
#ifndef BS_POINT_LINKS_H
#define BS_POINT_LINKS_H

#include "core/base/array.h"
#include "core/points/point_programs.h"

struct bs_point_place {
    enum bs_hook hook;
    uint32_t site;
    const char *title;          /* for messages */
    const char *name;           /* a uprobe's file, or a kprobe's function */
    uint64_t offset, semaphore; /* in that file */
    uint32_t id;                /* a probe's PMU, a tracepoint's id, or a function's id in the kernel's BTF */
};

struct bs_point_link {
    int fd;
    int group;
    bool is_twin;
};

/* A zeroed value has no links. Detach them all before free(items). */
typedef BS_ARRAY(struct bs_point_link) bs_point_links;

/*
 * The perf event of a uprobe, kprobe or tracepoint; or -1 and errno. A program on it runs on every CPU,
 * whichever the event is for.
 */
int bs_point_event_open(const struct bs_point_place *place, pid_t pid);

/*
 * Uprobes are put in the process `pid`, or in all if that is 0. Those on one file should follow each other.
 * `group` is a number of the caller's choice. The links that were made before a failure stay.
 */
int bs_point_links_attach(bs_point_links *links, struct bs_point_programs *programs,
                          const struct bs_point_place *places, size_t count, pid_t pid, int group,
                          struct bs_error *error);

/* Detaches the links of these groups, or all links if `groups` is NULL. */
void bs_point_links_detach(bs_point_links *links, const int64_t *groups, size_t count);

#endif
