/* Lists the cgroups of a mounted hierarchy, each with its path and its id. */
#ifndef BS_CGROUPS_H
#define BS_CGROUPS_H

#include <stdint.h>

#include "core/base/error.h"

struct bs_cgroup {
    uint64_t id;        /* the kernel's, which is the folder's inode number */
    const char *path;   /* below the mount, such as "/system.slice"; the top one is "/" */
    const char *folder; /* the same, with the mount before it */
};

typedef int bs_cgroup_visitor(void *context, const struct bs_cgroup *cgroup, struct bs_error *error);

/*
 * Visits parents first, and siblings in order of name, until `visit` fails. `at` and `mount` are as for
 * openat(2). What is gone or may not be read is passed over, but a lack of memory or descriptors is an error.
 */
int bs_cgroups_visit(int at, const char *mount, bs_cgroup_visitor *visit, void *context,
                     struct bs_error *error);

#endif
