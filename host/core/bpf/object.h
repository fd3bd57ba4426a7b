/* A BPF object file, loaded and not attached. Its programs and maps are known by their index in it. */
#ifndef BS_OBJECT_H
#define BS_OBJECT_H

#include <stddef.h>
#include <stdint.h>

#include "core/bpf/program.h"
#include "core/bpf/test_run.h"

struct bs_object {
    struct bpf_object *file;
    BS_ARRAY(struct bpf_program *) programs;
    BS_ARRAY(struct bpf_map *) maps;
};

struct bs_object_program {
    const char *name;
    const char *type; /* NULL where its section's name does not tell */
    int fd;           /* negative unless it is loaded */
    uint32_t id;
};

/* Reads the file and leaves the kernel alone. Its maps will be its own, even those that ask to be pinned. */
struct bs_object *bs_object_open(const char *path, struct bs_error *error);

/* Before the load: leaves a program out, unless it is of the type struct_ops. */
void bs_object_skip(struct bs_object *object, size_t index);

int bs_object_load(struct bs_object *object, const char *path, struct bs_error *error);
int bs_object_program(const struct bs_object *object, size_t index, struct bs_object_program *program,
                      struct bs_error *error);

/* Returns the descriptor of a new program that does nothing, of the same type as that one. */
int bs_object_load_empty(const struct bs_object *object, size_t index, struct bs_error *error);

void bs_object_free(struct bs_object *object);

#endif
