/*
 * The paths of cgroups by their ids, also after they were removed. It lists those that exist when it opens,
 * and from then on the kernel tells it of each new one.
 */
#ifndef BS_CGROUP_NAMES_H
#define BS_CGROUP_NAMES_H

#include <stdint.h>

#include "core/base/error.h"

struct bs_cgroup_names;

/* Without a mount, which is NULL, all are outside it. */
struct bs_cgroup_names *bs_cgroup_names_open(const char *mount, struct bs_error *error);

/* For a hierarchy that perf events do not follow. It knows only the cgroups that exist when one is asked for.
 */
struct bs_cgroup_names *bs_cgroup_names_open_unannounced(const char *mount, struct bs_error *error);
void bs_cgroup_names_close(struct bs_cgroup_names *names); /* takes NULL */

/* Call it a few times a second while no name is asked for. Takes NULL. */
void bs_cgroup_names_drain(struct bs_cgroup_names *names);

/*
 * Below the mount, such as "/system.slice"; or "[cgroup ID]" for one outside it. A removed cgroup is
 * forgotten once thousands of others have come without its being asked for. It holds until the next call.
 * NULL for NULL.
 */
const char *bs_cgroup_names_find(struct bs_cgroup_names *names, uint64_t id);

#endif
