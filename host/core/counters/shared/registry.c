#include "core/counters/shared/registry.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/bpf/kernel_maps.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

enum {
    CAPACITY = 1024
};

static const char PINNED_NAME[] = "bs_attr_map";
static const char UNPINNED_NAME[] = "bs_attr_loose";

bool bs_registry_is_bpffs(const char *folder)
{
    struct statfs status;
    return statfs(folder, &status) == 0 && status.f_type == BPF_FS_MAGIC;
}

static int describe(int fd, struct bpf_map_info *info)
{
    uint32_t length = sizeof(*info);
    *info = (struct bpf_map_info){0};
    return bpf_obj_get_info_by_fd(fd, info, &length);
}

/* As bpf_obj_get. Ids rise, so this finds the oldest. */
static int find_unpinned(void)
{
    int result;
    for (uint32_t id = 0; (result = bpf_map_get_next_id(id, &id)) == 0;) {
        struct bpf_map_info info;
        int fd = bs_map_descriptor(id, 0, &info);
        if (fd == -ENOENT || fd == -EACCES)
            continue;
        if (fd < 0 || strcmp(info.name, UNPINNED_NAME) == 0)
            return fd;
        bs_close(&fd);
    }
    return result;
}

static bool is_registry(const struct bpf_map_info *info)
{
    return info->type == BPF_MAP_TYPE_HASH && info->value_size == sizeof(struct bs_registry_entry) &&
           info->key_size >= PERF_ATTR_SIZE_VER1 && info->key_size <= BS_REGISTRY_MAX_KEY;
}

int bs_registry_open(struct bs_registry *registry, const char *path, struct bs_error *error)
{
    int fd = path ? bpf_obj_get(path) : find_unpinned();
    *registry = (struct bs_registry){.fd = fd < 0 ? -1 : fd};
    if (fd < 0)
        return bs_fail_kernel(error, fd, BS_NEEDS_SYS_ADMIN,
                              "cannot open the registry of shared counters%s%s", path ? " at " : "",
                              path ? path : "");
    struct bpf_map_info info;
    int result = describe(fd, &info);
    if (result < 0)
        return bs_fail_errno(error, result, "cannot examine the registry of shared counters");
    if (!is_registry(&info)) {
        bs_fail(error, BS_BAD_DATA, "%s is not a registry of shared counters", path ? path : UNPINNED_NAME);
        error->hint = "name another path with --bpf-attr-map";
        return -1;
    }
    registry->id = info.id;
    registry->key_size = info.key_size;
    registry->capacity = info.max_entries;
    registry->pinned_by_us = strcmp(info.name, PINNED_NAME) == 0;
    return 0;
}

int bs_registry_create(struct bs_registry *registry, const char *path, uint32_t key_size,
                       struct bs_error *error)
{
    registry->fd = -1;
    int fd = bpf_map_create(BPF_MAP_TYPE_HASH, path ? PINNED_NAME : UNPINNED_NAME, key_size,
                            sizeof(struct bs_registry_entry), CAPACITY, NULL);
    if (fd < 0)
        return bs_fail_kernel(error, fd, BS_NEEDS_SYS_ADMIN, "cannot make a registry of shared counters");
    int result = path ? bpf_obj_pin(fd, path) : 0;
    if (result < 0 && result != -EEXIST)
        result = bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN, "cannot pin a registry at %s", path);
    else
        result = bs_registry_open(registry, path, error);
    bs_close(&fd);
    return result;
}

int bs_registry_try_lock(const struct bs_registry *registry, struct bs_error *error)
{
    if (flock(registry->fd, LOCK_EX | LOCK_NB) == 0)
        return 1;
    return errno == EWOULDBLOCK ? 0
                                : bs_fail_errno(error, errno, "cannot lock the registry of shared counters");
}

void bs_registry_unlock(const struct bs_registry *registry)
{
    flock(registry->fd, LOCK_UN);
}

void bs_registry_key(const struct bs_registry *registry, const struct perf_event_attr *attr,
                     union bs_registry_key *key)
{
    memset(key, 0, sizeof(*key));
    memcpy(key, attr, sizeof(*attr));
    key->attr.size = registry->key_size;
    /* perf's parser readies a tracepoint for sampling, even where it will only be counted. */
    if (attr->type == PERF_TYPE_TRACEPOINT) {
        key->attr.sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
        key->attr.sample_period = 1;
    }
}

void bs_registry_strip_key(union bs_registry_key *key)
{
    key->attr.sample_type = key->attr.sample_period = key->attr.read_format = 0;
    key->attr.disabled = key->attr.inherit = key->attr.exclude_guest = 0;
}

int bs_registry_next(const struct bs_registry *registry, union bs_registry_key *key,
                     struct bs_registry_entry *entry, struct bs_error *error)
{
    int result = bpf_map_get_next_key(registry->fd, key->attr.size ? key : NULL, key);
    if (result == -ENOENT)
        return 0;
    /* Dead entries get removed, which must never happen to a map that only looks like a registry. */
    if (result == 0 && key->attr.size != registry->key_size)
        return bs_fail(error, BS_BAD_DATA,
                       "the registry of shared counters holds something other than events");
    if (result == 0)
        result = bpf_map_lookup_elem(registry->fd, key, entry);
    if (result == -ENOENT)
        *entry = (struct bs_registry_entry){0};
    else if (result < 0)
        return bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN,
                              "cannot read the registry of shared counters");
    return 1;
}

int bs_registry_set(const struct bs_registry *registry, const union bs_registry_key *key,
                    const struct bs_registry_entry *entry, struct bs_error *error)
{
    int result = entry ? bpf_map_update_elem(registry->fd, key, entry, BPF_ANY)
                       : bpf_map_delete_elem(registry->fd, key);
    if (result < 0 && result != -ENOENT)
        return bs_fail_kernel(error, result, BS_NEEDS_SYS_ADMIN,
                              "cannot change the registry of shared counters");
    return 0;
}
