/* The paths of cgroups by their ids. Ask as soon as an id is seen: a cgroup that has gone has no path. */
#ifndef BS_CGROUP_NAMES_H
#define BS_CGROUP_NAMES_H

#include <stdint.h>

#include "core/error.h"

struct bs_cgroup_names;

struct bs_cgroup_names *bs_cgroup_names_open(const char *mount, struct bs_error *error);
void bs_cgroup_names_close(struct bs_cgroup_names *names); /* takes NULL */

/* Below the mount, such as "/system.slice"; or "[cgroup ID]". It holds until the next call. NULL for NULL. */
const char *bs_cgroup_name(struct bs_cgroup_names *names, uint64_t id);

#endif
