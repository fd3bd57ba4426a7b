#include "core/unwind/runtimes.h"

#include <stdlib.h>

#include "core/unwind/hotspot/hotspot.h"
#include "core/unwind/python/python_runtime.h"

static const struct bs_runtime *const RUNTIMES[] = {
    &bs_hotspot_runtime,
    &bs_python_runtime,
    NULL,
};

void *bs_runtimes_state(const struct bs_address_space *space, const struct bs_runtime *runtime)
{
    for (const struct bs_space_runtime *found = space->runtimes; found; found = found->next)
        if (found->runtime == runtime)
            return found->state;
    return NULL;
}

static void try_runtime(struct bs_walk *walk, const struct bs_runtime *runtime,
                        const struct bs_region *region)
{
    void *state = bs_runtimes_state(walk->space, runtime) ? NULL : runtime->open(walk, region);
    if (!state)
        return;
    struct bs_space_runtime *found = malloc(sizeof(*found));
    if (found) {
        *found = (struct bs_space_runtime){walk->space->runtimes, runtime, state, runtime->close};
        walk->space->runtimes = found;
    } else if (runtime->close) {
        runtime->close(state);
    }
}

/* A region is looked at again if something did not answer. */
static void examine_regions(struct bs_walk *walk)
{
    struct bs_address_space *space = walk->space;
    space->has_new_regions = false;
    for (size_t i = 0; i < space->regions.count; i++) {
        struct bs_region *region = &space->regions.items[i];
        if (region->is_examined || !region->module || region->until == 0)
            continue;
        uint64_t misses = walk->spaces->requests.misses;
        for (const struct bs_runtime *const *runtime = RUNTIMES; *runtime; runtime++)
            try_runtime(walk, *runtime, region);
        region->is_examined = walk->spaces->requests.misses == misses;
        space->has_new_regions |= !region->is_examined;
    }
}

bool bs_runtimes_begin(struct bs_walk *walk)
{
    if (!walk->space)
        return false;
    if (walk->space->has_new_regions)
        examine_regions(walk);
    for (const struct bs_space_runtime *found = walk->space->runtimes; found; found = found->next)
        if (found->runtime->begin)
            found->runtime->begin(found->state, walk);
    return walk->space->runtimes != NULL;
}

bool bs_runtimes_add_frames(struct bs_walk *walk, const struct bs_place *place)
{
    for (const struct bs_space_runtime *found = walk->space->runtimes; found; found = found->next)
        if (found->runtime->add_frames && found->runtime->add_frames(found->state, walk, place))
            return true;
    return false;
}

bool bs_runtimes_step(struct bs_walk *walk, const struct bs_place *place, enum bs_step *outcome)
{
    for (const struct bs_space_runtime *found = walk->space->runtimes; found; found = found->next)
        if (found->runtime->step && found->runtime->step(found->state, walk, place, outcome))
            return true;
    return false;
}

void bs_runtimes_add_lost_frames(struct bs_walk *walk)
{
    for (const struct bs_space_runtime *found = walk->space->runtimes; found; found = found->next)
        if (found->runtime->add_lost_frames)
            found->runtime->add_lost_frames(found->state, walk);
}
