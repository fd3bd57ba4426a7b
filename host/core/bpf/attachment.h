/* One place where a program is attached. */
#ifndef BS_ATTACHMENT_H
#define BS_ATTACHMENT_H

#include <stdbool.h>
#include <stdint.h>

struct bs_attachment {
    uint32_t program;
    const char *kind;  /* "xdp", "cgroup", a link's type, ... */
    const char *hook;  /* "ingress", "cgroup_inet4_connect", ...; or NULL */
    char target[512];  /* an interface, a cgroup, a tracepoint, a map's name; or empty */
    uint32_t link;     /* its id, or 0 */
    uint32_t other;    /* the id of the map with the slot, or of the program that is probed; or 0 */
    uint32_t slot;     /* in that map */
    uint32_t function; /* that is probed or replaced: its id in the other program's BTF */
    uint32_t place;    /* what a link knows its target by: an index, an inode or a map's id; or 0 */
    uint32_t netns;    /* the inode of its network namespace, or 0 */
    int pid;           /* that has the socket or perf event open, or 0 */
    char comm[16];
    char operation[64]; /* of a struct_ops */
    bool has_event;     /* `target` is then the name of the event's PMU, if that is known */
    uint32_t event_type;
    uint64_t event_config;
};

#endif
