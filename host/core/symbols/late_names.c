#include "core/symbols/late_names.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/process_table.h"
#include "core/system/clock.h"

enum {
    MAX_BYTES = 16 << 20
};

struct wanted_name {
    struct bs_unnamed_frame frame; /* the key */
    pid_t pid;
    bool is_shared; /* with another process, whose code there may be different */
    char *name;     /* or NULL */
};

void bs_late_names_want(struct bs_address_spaces *spaces, struct bs_address_space *space,
                        const struct bs_region *region, uint64_t address)
{
    struct bs_hash_table *table = &spaces->unnamed_frames;
    struct bs_unnamed_frame frame = {address, region->start};
    size_t used = table->bytes + spaces->late_name_bytes;
    struct wanted_name *wanted =
        bs_hash_table_add(table, &frame, sizeof(frame), sizeof(*wanted) - sizeof(frame),
                          used < MAX_BYTES ? MAX_BYTES - used : 0);
    if (!wanted)
        return;
    struct bs_error ignored;
    struct bs_unnamed_frame *listed = wanted->pid ? NULL : BS_PUSH(&space->unnamed, &ignored);
    if (listed)
        *listed = frame;
    wanted->pid = wanted->pid ? wanted->pid : space->pid;
    wanted->is_shared |= wanted->pid != space->pid;
}

void bs_late_names_look(struct bs_address_spaces *spaces, struct bs_address_space *space)
{
    uint64_t now = bs_kernel_now();
    size_t kept = 0;
    for (size_t i = 0; i < space->unnamed.count; i++) {
        struct bs_unnamed_frame frame = space->unnamed.items[i];
        struct wanted_name *wanted = bs_hash_table_find(&spaces->unnamed_frames, &frame, sizeof(frame));
        if (!wanted || wanted->is_shared || wanted->pid != space->pid || wanted->name)
            continue;
        const char *name = bs_address_space_jit_name(space, frame.address, now);
        if (name && spaces->late_name_bytes < MAX_BYTES && (wanted->name = strdup(name)))
            spaces->late_name_bytes += strlen(name) + 1;
        else
            space->unnamed.items[kept++] = frame;
    }
    space->unnamed.count = kept;
}

int bs_late_names_copy(struct bs_address_spaces *spaces, bs_late_names *names, struct bs_error *error)
{
    if (!spaces->unnamed_frames.count)
        return 0;
    struct bs_process *process;
    BS_HASH_TABLE_FOR_EACH (&spaces->processes, process)
        bs_late_names_look(spaces, process->space);
    const struct wanted_name *wanted;
    BS_HASH_TABLE_FOR_EACH (&spaces->unnamed_frames, wanted) {
        if (!wanted->name || wanted->is_shared)
            continue;
        struct bs_late_name *copy = BS_PUSH(names, error);
        if (!copy || !(copy->name = strdup(wanted->name)))
            return bs_fail_memory(error);
        copy->frame = wanted->frame;
    }
    return 0;
}

void bs_late_names_free(bs_late_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i].name);
    free(names->items);
}

void bs_late_names_forget(struct bs_address_spaces *spaces)
{
    struct wanted_name *wanted;
    BS_HASH_TABLE_FOR_EACH (&spaces->unnamed_frames, wanted)
        free(wanted->name);
    bs_hash_table_free(&spaces->unnamed_frames);
    spaces->late_name_bytes = 0;
}
