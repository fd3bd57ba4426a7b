/* Which CPUs have come online. */
#ifndef BS_HOTPLUG_H
#define BS_HOTPLUG_H

#include <stdbool.h>

#include "core/base/error.h"

struct bs_hotplug;

struct bs_hotplug *bs_hotplug_open(int cpu_count, struct bs_error *error);
void bs_hotplug_close(struct bs_hotplug *hotplug); /* takes NULL */

/* Whether any CPU may have, since the last call. It is cheap, and looks at most ten times a second. */
bool bs_hotplug_is_suspected(struct bs_hotplug *hotplug);

/* Whether this one has, since the last call for it. A short absence counts too. */
bool bs_hotplug_has_arrived(struct bs_hotplug *hotplug, int cpu);

#endif
