/* A BPF object file, which can be loaded. Its programs and maps are known by their index in it. */
#ifndef BS_OBJECT_H
#define BS_OBJECT_H

#include <stddef.h>
#include <stdint.h>

#include "core/bpf/program.h"
#include "core/bpf/test_run.h"

struct bpf_map;

struct bs_object {
    struct bpf_object *file;
    BS_ARRAY(struct bpf_program *) programs;
    BS_ARRAY(struct bpf_map *) maps;
    unsigned users; /* each calls bs_object_free */
};

struct bs_object_program {
    const char *name, *section;
    const char *type; /* NULL where its section's name does not tell */
    int fd;           /* negative unless it is loaded */
    struct bpf_prog_info info;
    uint32_t info_size; /* as much of `info` as this kernel knows */
};

/* Reads the file and leaves the kernel alone. Its maps will be its own, even those that ask to be pinned. */
struct bs_object *bs_object_open(const char *path, struct bs_error *error);

/* Before the load: says whether to load a program. One of the type struct_ops is never left out. */
void bs_object_choose(struct bs_object *object, size_t index, bool is_wanted);

/* Before the load: sets a map's number of entries, which for a ring buffer is its bytes. */
int bs_object_resize_map(struct bpf_map *map, uint32_t entries, struct bs_error *error);

/* The BTF id of a "struct", "union", "enum" or "typedef"; or 0. */
uint32_t bs_object_find_type(const struct bs_object *object, const char *kind, const char *name);

int bs_object_load(struct bs_object *object, const char *path, struct bs_error *error);
int bs_object_program(const struct bs_object *object, size_t index, struct bs_object_program *program,
                      struct bs_error *error);

void bs_object_free(struct bs_object *object);

#endif
