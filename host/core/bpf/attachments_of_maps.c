/* Programs that maps hold: in the slots of program arrays, devmaps and cpumaps, and on sockmaps. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "core/bpf/attachments.h"

static int add_slot(bs_attachments *found, const struct bpf_map_info *map, const char *kind, uint32_t slot,
                    uint32_t program, struct bs_error *error)
{
    struct bs_attachment *member = bs_attachments_add(found, program, kind, map->name, NULL, error);
    if (!member)
        return -1;
    member->other = map->id;
    member->slot = slot;
    return 0;
}

static bool is_array(uint32_t type)
{
    return type == BPF_MAP_TYPE_PROG_ARRAY;
}

static int add_array(void *found, int fd, const struct bpf_map_info *map, struct bs_error *error)
{
    for (uint32_t slot = 0, program; slot < map->max_entries; slot++)
        if (bpf_map_lookup_elem(fd, &slot, &program) == 0 &&
            add_slot(found, map, "prog_array", slot, program, error) < 0)
            return -1;
    return 0;
}

int bs_attachments_of_arrays(bs_attachments *found, struct bs_error *error)
{
    return bs_visit_maps(found, is_array, add_array, error);
}

/* A cpumap's value has the same layout as a devmap's. One of four bytes has no room for a program. */
static int add_redirects(bs_attachments *found, int fd, const struct bpf_map_info *map, const char *kind,
                         struct bs_error *error)
{
    struct bpf_devmap_val value;
    if (map->value_size != sizeof(value))
        return 0;
    /* A hash map that changes can send the walk back to its start. */
    for (uint32_t steps = 0, key = 0; steps < map->max_entries; steps++) {
        if (map->type != BPF_MAP_TYPE_DEVMAP_HASH)
            key = steps;
        else if (bpf_map_get_next_key(fd, steps ? &key : NULL, &key) < 0)
            break;
        if (bpf_map_lookup_elem(fd, &key, &value) == 0 && value.bpf_prog.id &&
            add_slot(found, map, kind, key, value.bpf_prog.id, error) < 0)
            return -1;
    }
    return 0;
}

static int add_sockmap(bs_attachments *found, int fd, const struct bpf_map_info *map, struct bs_error *error)
{
    static const uint32_t types[] = {BPF_SK_SKB_STREAM_PARSER, BPF_SK_SKB_STREAM_VERDICT, BPF_SK_SKB_VERDICT,
                                     BPF_SK_MSG_VERDICT};
    struct bs_attachment place = {.kind = "sockmap", .place = map->id};
    bs_attachment_name(&place, map->name);
    for (size_t i = 0; i < BS_LENGTH(types); i++) {
        place.hook = bs_attach_type_name(types[i]);
        if (bs_attachments_query(found, fd, types[i], &place, error) < 0)
            return -1;
    }
    return 0;
}

static bool is_sockmap(uint32_t type)
{
    return type == BPF_MAP_TYPE_SOCKMAP || type == BPF_MAP_TYPE_SOCKHASH;
}

static bool is_network_map(uint32_t type)
{
    return is_sockmap(type) || type == BPF_MAP_TYPE_DEVMAP || type == BPF_MAP_TYPE_DEVMAP_HASH ||
           type == BPF_MAP_TYPE_CPUMAP;
}

static int add_network_map(void *found, int fd, const struct bpf_map_info *map, struct bs_error *error)
{
    if (is_sockmap(map->type))
        return add_sockmap(found, fd, map, error);
    return add_redirects(found, fd, map, map->type == BPF_MAP_TYPE_CPUMAP ? "cpumap" : "devmap", error);
}

int bs_attachments_of_network_maps(bs_attachments *found, struct bs_error *error)
{
    return bs_visit_maps(found, is_network_map, add_network_map, error);
}
