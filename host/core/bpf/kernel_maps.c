#include "core/bpf/kernel_maps.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

/* Newer than the headers that we build with. */
enum {
    MAP_TYPE_CGRP_STORAGE = 32,
    MAP_TYPE_ARENA = 33,
};

enum {
    REMEMBERED_MAPS = 8192,
    WORKER_PAUSE_US = 1000,
};

struct opened_map {
    uint32_t id, type;
    uint32_t pauses; /* that had been made when it was last opened */
};

/* All threads share these. Thread-local storage of this size would not fit in a small thread's stack. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct opened_map remembered[REMEMBERED_MAPS];
static uint32_t pauses;

/*
 * Whenever a program array loses its last descriptor, the kernel queues work to empty it. If that happens
 * again before the work has begun, the map is never freed. So a worker gets time between two of our visits.
 */
static int open_after_pause(uint32_t id, uint32_t flags, struct bpf_map_info *info)
{
    struct opened_map *map = &remembered[id % REMEMBERED_MAPS];
    if (map->id == id && map->type == BPF_MAP_TYPE_PROG_ARRAY && map->pauses == pauses) {
        usleep(WORKER_PAUSE_US);
        pauses++;
    }
    LIBBPF_OPTS(bpf_get_fd_by_id_opts, options, .open_flags = flags);
    int fd = bpf_map_get_fd_by_id_opts(id, &options);
    if (fd < 0)
        return fd;
    *info = (struct bpf_map_info){0};
    uint32_t size = sizeof(*info);
    int result = bpf_obj_get_info_by_fd(fd, info, &size);
    if (result < 0) {
        bs_close(&fd);
        return result;
    }
    *map = (struct opened_map){id, info->type, pauses};
    return fd;
}

int bs_map_descriptor(uint32_t id, uint32_t flags, struct bpf_map_info *info)
{
    pthread_mutex_lock(&lock);
    int fd = open_after_pause(id, flags, info);
    pthread_mutex_unlock(&lock);
    return fd;
}

uint32_t bs_map_known_type(uint32_t id)
{
    pthread_mutex_lock(&lock);
    struct opened_map map = remembered[id % REMEMBERED_MAPS];
    pthread_mutex_unlock(&lock);
    return map.id == id ? map.type : BPF_MAP_TYPE_UNSPEC;
}

int bs_map_ids(bs_ids *ids, struct bs_error *error)
{
    if (bs_list_ids(bpf_map_get_next_id, ids, error) == 0)
        return 0;
    return bs_fail_kernel(error, error->code, BS_NEEDS_SYS_ADMIN, "cannot list BPF maps");
}

int bs_map_open(uint32_t id, bool is_writable, struct bs_error *error)
{
    struct bpf_map_info info;
    int fd = bs_map_descriptor(id, is_writable ? 0 : BPF_F_RDONLY, &info);
    if (fd == -ENOENT)
        return bs_fail(error, BS_NOT_FOUND, "no BPF map has the id %u", id);
    return fd >= 0 ? fd : bs_fail_kernel(error, fd, BS_NEEDS_SYS_ADMIN, "cannot open BPF map %u", id);
}

int bs_map_create_smallest(struct bs_error *error)
{
    int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "bpfscript_small", sizeof(uint32_t), 1, 1, NULL);
    return fd >= 0 ? fd : bs_fail_kernel(error, fd, BS_NEEDS_TRACING, "cannot create a BPF map");
}

static bool is_per_cpu(uint32_t type)
{
    return type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH ||
           type == BPF_MAP_TYPE_LRU_PERCPU_HASH || type == BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE;
}

int bs_map_describe(int fd, struct bs_map *map, struct bs_error *error)
{
    *map = (struct bs_map){.fd = fd};
    uint32_t size = sizeof(map->info);
    int result = bpf_obj_get_info_by_fd(fd, &map->info, &size);
    if (result < 0)
        return bs_fail_errno(error, result, "cannot read about a BPF map");
    map->info.name[sizeof(map->info.name) - 1] = '\0';
    map->entry_size = map->info.value_size;
    if (!is_per_cpu(map->info.type))
        return 0;
    int cpus = libbpf_num_possible_cpus();
    if (cpus < 0)
        return bs_fail_errno(error, cpus, "cannot count the possible CPUs");
    map->cpus = cpus;
    map->entry_size = (map->entry_size + 7) / 8 * 8 * map->cpus;
    return 0;
}

int bs_map_describe_id(uint32_t id, struct bs_map *map, struct bs_error *error)
{
    int fd = bs_map_open(id, false, error);
    if (fd < 0)
        return -1;
    int result = bs_map_describe(fd, map, error);
    bs_close(&map->fd);
    return result;
}

int bs_map_pinned(const char *path, uint32_t *id, struct bs_error *error)
{
    if (bs_pinned_id(path, BPF_F_RDONLY, "map_id:", id, error) < 0)
        return -1;
    return *id ? 0 : bs_fail(error, BS_BAD_DATA, "%s is not a pinned BPF map", path);
}

const char *bs_map_type_name(uint32_t type)
{
    if (type == MAP_TYPE_CGRP_STORAGE)
        return "cgrp_storage";
    return type == MAP_TYPE_ARENA ? "arena" : libbpf_bpf_map_type_str(type);
}

struct btf *bs_btf_copy(uint32_t id, struct bs_error *error)
{
    struct btf *btf = btf__load_from_kernel_by_id(id);
    if (!btf)
        bs_fail_kernel(error, errno, BS_NEEDS_SYS_ADMIN, "cannot read BTF %u", id);
    return btf;
}

void bs_btf_free(struct btf *btf)
{
    btf__free(btf);
}

/* In a definition each member is a pointer: to the type itself, or to an array whose length is the number. */
static bool fits(const struct btf *btf, uint32_t variable, const struct bpf_map_info *info)
{
    const struct btf_type *definition = btf__type_by_id(btf, btf__resolve_type(btf, variable));
    if (!definition || !btf_is_struct(definition))
        return false;
    for (uint32_t i = 0; i < btf_vlen(definition); i++) {
        const struct btf_member *member = btf_members(definition) + i;
        const struct btf_type *pointer = btf__type_by_id(btf, btf__resolve_type(btf, member->type));
        if (!pointer || !btf_is_ptr(pointer))
            continue;
        const char *name = btf__name_by_offset(btf, member->name_off);
        const struct btf_type *target = btf__type_by_id(btf, pointer->type);
        if (!strcmp(name, "type") && btf_is_array(target) && btf_array(target)->nelems != info->type)
            return false;
        if (!strcmp(name, "key") && info->btf_key_type_id && pointer->type != info->btf_key_type_id)
            return false;
        if (!strcmp(name, "value") && info->btf_value_type_id && pointer->type != info->btf_value_type_id)
            return false;
    }
    return true;
}

static const char *name_if_continued(const struct btf *btf, uint32_t id, const char *start)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    const char *name = type ? btf__name_by_offset(btf, type->name_off) : NULL;
    return name && !strncmp(name, start, strlen(start)) ? name : NULL;
}

const char *bs_map_full_name(const struct btf *btf, const struct bpf_map_info *info)
{
    if (info->name[0] == '.') /* a section of global variables */
        return name_if_continued(btf, info->btf_value_type_id, info->name);
    int id = btf__find_by_name_kind(btf, ".maps", BTF_KIND_DATASEC);
    const struct btf_type *section = id > 0 ? btf__type_by_id(btf, id) : NULL;
    const char *found = NULL;
    for (uint32_t i = 0; section && i < btf_vlen(section); i++) {
        uint32_t variable = btf_var_secinfos(section)[i].type;
        const char *name = name_if_continued(btf, variable, info->name);
        if (name && fits(btf, variable, info)) {
            if (found)
                return NULL;
            found = name;
        }
    }
    return found;
}
