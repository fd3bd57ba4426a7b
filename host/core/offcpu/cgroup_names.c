#include "core/offcpu/cgroup_names.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/system/descriptors.h"
#include "core/system/files.h"

/* The kernel gives out ids in sequence, so a name is replaced only after this many newer cgroups. */
enum {
    SLOTS = 4096,
    FILEID_KERNFS = 0xfe
};

struct bs_cgroup_names {
    int mount;
    char top[PATH_MAX];
    struct {
        uint64_t id;
        char *name;
    } slots[SLOTS];
};

static int path_of(int descriptor, char path[PATH_MAX])
{
    char link[64];
    struct bs_error ignored;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", descriptor);
    return bs_read_link(link, path, PATH_MAX, &ignored);
}

struct bs_cgroup_names *bs_cgroup_names_open(const char *mount, struct bs_error *error)
{
    struct bs_cgroup_names *names = calloc(1, sizeof(*names));
    if (!names) {
        bs_fail_memory(error);
        return NULL;
    }
    names->mount = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (names->mount < 0) {
        bs_fail_errno(error, errno, "cannot open %s", mount);
        free(names);
        return NULL;
    }
    snprintf(names->top, sizeof(names->top), "%s", mount);
    return names;
}

void bs_cgroup_names_close(struct bs_cgroup_names *names)
{
    if (!names)
        return;
    for (size_t i = 0; i < SLOTS; i++)
        free(names->slots[i].name);
    bs_close(&names->mount);
    free(names);
}

static char *look_up(const struct bs_cgroup_names *names, uint64_t id)
{
    _Alignas(struct file_handle) char bytes[sizeof(struct file_handle) + sizeof(id)];
    struct file_handle *handle = (void *)bytes;
    handle->handle_bytes = sizeof(id);
    handle->handle_type = FILEID_KERNFS;
    memcpy(handle->f_handle, &id, sizeof(id));

    char path[PATH_MAX];
    size_t top = strlen(names->top);
    int folder = open_by_handle_at(names->mount, handle, O_PATH | O_CLOEXEC);
    int found = folder >= 0 && path_of(folder, path) == 0 && !strncmp(path, names->top, top);
    bs_close(&folder);
    if (found)
        return strdup(path[top] ? path + top : "/");
    snprintf(path, sizeof(path), "[cgroup %" PRIu64 "]", id);
    return strdup(path);
}

const char *bs_cgroup_name(struct bs_cgroup_names *names, uint64_t id)
{
    if (!names)
        return NULL;
    __auto_type slot = &names->slots[id % (SLOTS - 1)];
    if (!slot->name || slot->id != id) {
        free(slot->name);
        slot->id = id;
        slot->name = look_up(names, id);
    }
    return slot->name;
}
