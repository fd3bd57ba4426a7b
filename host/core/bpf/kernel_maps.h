/* Finds the maps that are in the kernel, by id. One that goes away during a call is BS_NOT_FOUND. */
#ifndef BS_KERNEL_MAPS_H
#define BS_KERNEL_MAPS_H

#include "core/bpf/program.h"

struct bs_map {
    int fd;
    struct bpf_map_info info;
    uint32_t cpus;     /* of a per-CPU map, whose values each take a multiple of 8 bytes; or 0 */
    size_t entry_size; /* the bytes that one key's value takes, over all CPUs */
};

int bs_map_ids(bs_ids *ids, struct bs_error *error);

/* As bpf_map_get_fd_by_id, which must not be called directly: it can make the kernel leak a program array. */
int bs_map_descriptor(uint32_t id, uint32_t flags, struct bpf_map_info *info);

/* BPF_MAP_TYPE_UNSPEC unless the map was opened lately. */
uint32_t bs_map_known_type(uint32_t id);

/* Returns a descriptor, which keeps the map alive. */
int bs_map_open(uint32_t id, bool is_writable, struct bs_error *error);

/* Returns a descriptor of a new array of one entry, which shows how the kernel reports memory. */
int bs_map_create_smallest(struct bs_error *error);

/* The descriptor stays the caller's. */
int bs_map_describe(int fd, struct bs_map *map, struct bs_error *error);

/* As that, but the map is not held, and its `fd` is -1. */
int bs_map_describe_id(uint32_t id, struct bs_map *map, struct bs_error *error);

int bs_map_pinned(const char *path, uint32_t *id, struct bs_error *error);

/* NULL for a type that is not known. */
const char *bs_map_type_name(uint32_t type);

/* A copy, which holds nothing in the kernel. */
struct btf *bs_btf_copy(uint32_t id, struct bs_error *error);
void bs_btf_free(struct btf *btf);

/* The name of the one definition in `btf` that fits a map whose name the kernel has cut; or NULL. */
const char *bs_map_full_name(const struct btf *btf, const struct bpf_map_info *info);

#endif
