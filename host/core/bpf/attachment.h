/* One place where a program is attached. */
#ifndef BS_ATTACHMENT_H
#define BS_ATTACHMENT_H

#include <stdint.h>

struct bs_attachment {
    uint32_t program;
    const char *kind;  /* "xdp", "cgroup", a link's type, ... */
    const char *hook;  /* "ingress", "cgroup_inet4_connect", ...; or NULL */
    char target[512];  /* an interface, a cgroup, a tracepoint, a map's name; or empty */
    uint32_t link;     /* its id, or 0 */
    uint32_t other;    /* the id of the program array, or of the program that is probed; or 0 */
    uint32_t slot;     /* in the program array */
    uint32_t function; /* that is probed or replaced: its id in the other program's BTF */
};

#endif
