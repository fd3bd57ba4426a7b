#include "core/system/hotplug.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/system/clock.h"
#include "core/system/descriptors.h"

enum {
    LOOK_INTERVAL_NS = 100 * 1000 * 1000
};

struct bs_hotplug {
    int counter; /* of the kernel's device events, among which is each CPU's arrival; or -1 */
    unsigned long long device_events;
    uint64_t looked_at;
    ino_t generations[];
};

/* The kernel makes a CPU's topology folder anew each time. 0 for a CPU that is offline. */
static ino_t generation_of(int cpu)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology", cpu);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static unsigned long long count_device_events(const struct bs_hotplug *hotplug)
{
    char text[32] = "";
    return pread(hotplug->counter, text, sizeof(text) - 1, 0) > 0 ? strtoull(text, NULL, 10) : 0;
}

struct bs_hotplug *bs_hotplug_open(int cpu_count, struct bs_error *error)
{
    struct bs_hotplug *hotplug = calloc(1, sizeof(*hotplug) + cpu_count * sizeof(ino_t));
    if (!hotplug) {
        bs_fail_memory(error);
        return NULL;
    }
    hotplug->counter = open("/sys/kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC);
    hotplug->device_events = count_device_events(hotplug);
    for (int cpu = 0; cpu < cpu_count; cpu++)
        hotplug->generations[cpu] = generation_of(cpu);
    return hotplug;
}

void bs_hotplug_close(struct bs_hotplug *hotplug)
{
    if (hotplug)
        bs_close(&hotplug->counter);
    free(hotplug);
}

bool bs_hotplug_is_suspected(struct bs_hotplug *hotplug)
{
    uint64_t now = bs_kernel_now();
    if (now - hotplug->looked_at < LOOK_INTERVAL_NS)
        return false;
    hotplug->looked_at = now;
    unsigned long long before = hotplug->device_events;
    hotplug->device_events = count_device_events(hotplug);
    return hotplug->counter < 0 || hotplug->device_events != before;
}

bool bs_hotplug_has_arrived(struct bs_hotplug *hotplug, int cpu)
{
    ino_t before = hotplug->generations[cpu];
    hotplug->generations[cpu] = generation_of(cpu);
    return hotplug->generations[cpu] && hotplug->generations[cpu] != before;
}
