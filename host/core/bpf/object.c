#include "core/bpf/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>

#include "core/system/files.h"
#include "core/system/kernel_error.h"
#include "core/system/libbpf_log.h"

static int list_contents(struct bs_object *object, struct bs_error *error)
{
    struct bpf_program *program = NULL;
    while ((program = bpf_object__next_program(object->file, program))) {
        struct bpf_program **slot = BS_PUSH(&object->programs, error);
        if (!slot)
            return -1;
        *slot = program;
    }
    struct bpf_map *map = NULL;
    while ((map = bpf_object__next_map(object->file, map))) {
        struct bpf_map **slot = BS_PUSH(&object->maps, error);
        if (!slot)
            return -1;
        *slot = map;
        /* libbpf would adopt the pinned map of a running copy, and test runs would write to it. */
        bpf_map__set_pin_path(map, NULL);
    }
    return 0;
}

static int open_file(struct bs_object *object, const char *path, struct bs_error *error)
{
    struct stat status;
    if (bs_file_status(path, &status, error) < 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return bs_fail(error, BS_BAD_DATA, "%s is not a BPF object file", path);
    bs_libbpf_log_take(error->detail, sizeof(error->detail));
    object->file = bpf_object__open(path);
    if (object->file)
        return list_contents(object, error);
    if (errno == EACCES || errno == EMFILE)
        return bs_fail_errno(error, errno, "cannot read %s", path);
    bs_fail(error, BS_BAD_DATA, "%s is not a BPF object file", path);
    bs_libbpf_log_take(error->detail, sizeof(error->detail));
    return -1;
}

struct bs_object *bs_object_open(const char *path, struct bs_error *error)
{
    struct bs_object *object = calloc(1, sizeof(*object));
    if (!object) {
        bs_fail_memory(error);
        return NULL;
    }
    if (open_file(object, path, error) == 0)
        return object;
    bs_object_free(object);
    return NULL;
}

void bs_object_skip(struct bs_object *object, size_t index)
{
    struct bpf_program *program = object->programs.items[index];
    /* libbpf 1.1 reads the kernel's BTF only for a program's sake, and crashes on a struct_ops map without
     * it. */
    if (bpf_program__type(program) != BPF_PROG_TYPE_STRUCT_OPS)
        bpf_program__set_autoload(program, false);
}

int bs_object_load(struct bs_object *object, const char *path, struct bs_error *error)
{
    int result = bpf_object__load(object->file);
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_TRACING, "cannot load %s", path) : 0;
}

int bs_object_program(const struct bs_object *object, size_t index, struct bs_object_program *program,
                      struct bs_error *error)
{
    const struct bpf_program *found = object->programs.items[index];
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    program->name = bpf_program__name(found);
    program->type = bs_program_type_name(bpf_program__type(found));
    program->fd = bpf_program__fd(found);
    if (program->fd >= 0 && bpf_obj_get_info_by_fd(program->fd, &info, &size) < 0)
        return bs_fail_errno(error, errno, "cannot read %s", program->name);
    program->id = info.id;
    return 0;
}

int bs_object_load_empty(const struct bs_object *object, size_t index, struct bs_error *error)
{
    static const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV},
                                                  {.code = BPF_JMP | BPF_EXIT}};
    const struct bpf_program *model = object->programs.items[index];
    LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_flags = bpf_program__flags(model),
                .expected_attach_type = bpf_program__expected_attach_type(model));
    int fd = bpf_prog_load(bpf_program__type(model), "bpfscript_empty", "GPL", return_zero, 2, &options);
    return fd >= 0 ? fd : bs_fail_kernel(error, fd, BS_NEEDS_BPF, "cannot load the program to calibrate on");
}

void bs_object_free(struct bs_object *object)
{
    bpf_object__close(object->file);
    free(object->programs.items);
    free(object->maps.items);
    free(object);
}
