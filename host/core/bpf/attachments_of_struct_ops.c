/* Programs in struct_ops maps. The kernel shows such a map's value with a program's id in each function
 * pointer. */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/bpf/attachments.h"
#include "core/bpf/program.h"

/* A value starts with a count of references and its state. One that a link registers stays in another. */
struct value_header {
    uint32_t references, state;
};

enum {
    STATE_IN_USE = 1
};

struct map_link {
    uint32_t map, link;
};

struct struct_ops_scan {
    bs_attachments *found;
    BS_ARRAY(struct map_link) links;
    struct bs_btf_cache cache;
};

static int note_link(void *context, int fd, struct bs_error *error)
{
    struct struct_ops_scan *scan = context;
    struct bpf_link_info info = {0};
    uint32_t size = sizeof(info);
    if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0 || info.type != BPF_LINK_TYPE_STRUCT_OPS)
        return 0;
    struct map_link *slot = BS_PUSH(&scan->links, error);
    /* Only newer headers have struct_ops.map_id, which lies in the same place. */
    if (slot)
        *slot = (struct map_link){info.xdp.ifindex, info.id};
    return slot ? 0 : -1;
}

static uint32_t link_of(const struct struct_ops_scan *scan, uint32_t map)
{
    for (size_t i = 0; i < scan->links.count; i++)
        if (scan->links.items[i].map == map)
            return scan->links.items[i].link;
    return 0;
}

static const struct btf_type *resolved(const struct btf *btf, uint32_t type_id)
{
    int id = btf__resolve_type(btf, type_id);
    return id < 0 ? NULL : btf__type_by_id(btf, id);
}

static bool is_function_pointer(const struct btf *btf, uint32_t type_id)
{
    const struct btf_type *type = resolved(btf, type_id);
    type = type && btf_is_ptr(type) ? resolved(btf, type->type) : NULL;
    return type && btf_is_func_proto(type);
}

/* The operations are the value's last member. */
static int add_members(struct struct_ops_scan *scan, const struct bpf_map_info *map, const char *value,
                       struct bs_error *error)
{
    /* Newer headers call the word after this one btf_vmlinux_id. */
    uint32_t module, type_id = map->btf_vmlinux_value_type_id;
    memcpy(&module, (const char *)map + offsetof(struct bpf_map_info, btf_value_type_id) + sizeof(module),
           sizeof(module));
    const struct btf *btf = bs_kernel_btf(module, type_id, &scan->cache);
    const struct btf_type *whole = btf ? btf__type_by_id(btf, type_id) : NULL;
    if (!whole)
        return 0;
    int last = btf_vlen(whole) - 1;
    const struct btf_type *operations = resolved(btf, btf_members(whole)[last].type);
    value += btf_member_bit_offset(whole, last) / 8;
    for (int i = 0; operations && i < btf_vlen(operations); i++) {
        const struct btf_member *member = &btf_members(operations)[i];
        unsigned long program = 0;
        if (is_function_pointer(btf, member->type))
            memcpy(&program, value + btf_member_bit_offset(operations, i) / 8, sizeof(program));
        if (!program)
            continue;
        struct bs_attachment *place =
            bs_attachments_add(scan->found, program, "struct_ops", map->name, NULL, error);
        if (!place)
            return -1;
        place->link = link_of(scan, map->id);
        snprintf(place->operation, sizeof(place->operation), "%s",
                 btf__name_by_offset(btf, member->name_off));
    }
    return 0;
}

static bool is_struct_ops(uint32_t type)
{
    return type == BPF_MAP_TYPE_STRUCT_OPS;
}

static int add_map(void *context, int fd, const struct bpf_map_info *map, struct bs_error *error)
{
    struct struct_ops_scan *scan = context;
    const uint32_t zero = 0;
    struct value_header *value = calloc(1, map->value_size);
    if (!value)
        return bs_fail_memory(error);
    bool is_registered = bpf_map_lookup_elem(fd, &zero, value) == 0 &&
                         (value->state == STATE_IN_USE || link_of(scan, map->id));
    int result = is_registered ? add_members(scan, map, (const char *)value, error) : 0;
    free(value);
    return result;
}

int bs_attachments_of_struct_ops(bs_attachments *found, struct bs_error *error)
{
    struct struct_ops_scan scan = {.found = found};
    int result = bs_visit_links(&scan, note_link, error);
    if (result == 0)
        result = bs_visit_maps(&scan, is_struct_ops, add_map, error);
    free(scan.links.items);
    bs_btf_cache_clear(&scan.cache);
    return result;
}
