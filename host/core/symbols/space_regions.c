#include "core/symbols/space_regions.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/moved_code.h"

void bs_space_regions_drop(struct bs_address_space *space, uint64_t time)
{
    size_t kept = 0;
    for (size_t i = 0; i < space->regions.count; i++) {
        struct bs_region *region = &space->regions.items[i];
        if (region->until > time) {
            space->regions.items[kept++] = *region;
        } else {
            free(region->path);
            bs_module_release(region->module);
        }
    }
    if (kept < space->regions.count)
        bs_region_index_free(&space->index);
    space->regions.count = kept;
}

static bool may_be_compiled_at_run_time(const struct bs_region *region)
{
    if (region->module)
        return bs_module_is_placeholder(region->module);
    return strcmp(region->path, "[vsyscall]") != 0;
}

int bs_space_regions_copy(struct bs_address_spaces *spaces, struct bs_address_space *space,
                          struct bs_region region, struct bs_error *error)
{
    if (!space->jit_names && may_be_compiled_at_run_time(&region) &&
        !(space->jit_names = bs_jit_names_new(&spaces->requests, space->pid, space->start_time)))
        return bs_fail_memory(error);
    if (!(region.path = strdup(region.path)))
        return bs_fail_memory(error);
    struct bs_region *slot = BS_PUSH(&space->regions, error);
    if (!slot) {
        free(region.path);
        return -1;
    }
    bs_module_share(region.module);
    *slot = region;
    slot->is_examined = false;
    space->has_new_regions = true;
    return 0;
}

static int add_mapping(struct bs_address_spaces *spaces, struct bs_address_space *space,
                       const struct bs_mapped *mapped, uint64_t since, struct bs_error *error)
{
    struct bs_region region = {mapped->start,        mapped->limit,  mapped->path[0] ? mapped->offset : 0,
                               (char *)mapped->path, .since = since, .until = BS_FOREVER};
    region.serial = ++spaces->last_serial;
    if (bs_modules_acquire(&spaces->modules, space->pid, mapped, &space->root, &region.module, error) < 0)
        return -1;
    if (region.module)
        region.serial = bs_module_region_serial(region.module, mapped, region.serial);
    int result = bs_space_regions_copy(spaces, space, region, error);
    bs_module_release(region.module);
    if (result == 0 && spaces->on_mapped)
        spaces->on_mapped(spaces, space, &space->regions.items[space->regions.count - 1]);
    return result;
}

/* Takes the module of `copy`. */
static int add_moved_code(struct bs_address_spaces *spaces, struct bs_address_space *space,
                          const struct bs_mapped *mapped, struct bs_region copy, uint64_t since,
                          struct bs_error *error)
{
    struct bs_region region = {mapped->start, mapped->limit, copy.offset, copy.path,
                               copy.module,   since,         BS_FOREVER,  .serial = ++spaces->last_serial};
    int result = bs_space_regions_copy(spaces, space, region, error);
    bs_module_release(copy.module);
    return result;
}

int bs_space_regions_add(struct bs_address_spaces *spaces, struct bs_address_space *space,
                         const struct bs_mapped *mapped, const struct bs_mapped *below,
                         struct bs_error *error)
{
    struct bs_region copy;
    return bs_moved_code_identify(spaces, space, mapped, below, &copy)
               ? add_moved_code(spaces, space, mapped, copy, 0, error)
               : add_mapping(spaces, space, mapped, 0, error);
}

/* A JIT compiler flips the same pages between writable and executable all the time, and each flip is a
 * record. */
static bool repeats_anonymous(const struct bs_address_space *space, const struct bs_mapped *mapped)
{
    for (size_t i = space->regions.count; !mapped->path[0] && i-- > 0;) {
        const struct bs_region *region = &space->regions.items[i];
        if (region->until != BS_FOREVER || region->limit <= mapped->start || region->start >= mapped->limit)
            continue;
        if (region->path[0])
            return false;
        if (region->start <= mapped->start && region->limit >= mapped->limit)
            return true;
    }
    return false;
}

static void end_covered_regions(struct bs_address_space *space, const struct bs_mapped *mapped, uint64_t time)
{
    for (size_t i = 0; i < space->regions.count; i++) {
        struct bs_region *region = &space->regions.items[i];
        /* What /proc showed afterwards was this mapping or a later one, and says nothing of earlier times. */
        if (region->until == BS_FOREVER && region->start >= mapped->start && region->limit <= mapped->limit)
            region->until = region->seen > time ? 0 : time;
    }
}

int bs_space_regions_map(struct bs_address_spaces *spaces, struct bs_address_space *space,
                         const struct bs_mapped *mapped, uint64_t time, struct bs_error *error)
{
    struct bs_region copy;
    bool is_copy = bs_moved_code_identify(spaces, space, mapped, NULL, &copy);
    if (!is_copy && repeats_anonymous(space, mapped))
        return 0;
    end_covered_regions(space, mapped, time);
    return is_copy ? add_moved_code(spaces, space, mapped, copy, time, error)
                   : add_mapping(spaces, space, mapped, time, error);
}

const struct bs_region *bs_address_space_region(struct bs_address_space *space, uint64_t address,
                                                uint64_t time)
{
    return bs_region_index_find(&space->index, space->regions.items, space->regions.count, address, time);
}

const char *bs_address_space_jit_name(struct bs_address_space *space, uint64_t address, uint64_t time)
{
    return space->jit_names ? bs_jit_names_find(space->jit_names, space->tid, &space->root, address, time)
                            : NULL;
}
