#include "core/bpf/object.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/system/files.h"
#include "core/system/kernel_error.h"
#include "core/system/libbpf_log.h"

/* Before 1.3, libbpf does not know the sections that name a direction. */
static void set_tc_type(struct bpf_program *program)
{
    static const char *const sections[] = {"tc/ingress", "tc/egress", "tcx/ingress", "tcx/egress"};
    for (size_t i = 0; i < BS_LENGTH(sections); i++)
        if (bpf_program__type(program) == BPF_PROG_TYPE_UNSPEC &&
            strcmp(bpf_program__section_name(program), sections[i]) == 0)
            bpf_program__set_type(program, BPF_PROG_TYPE_SCHED_CLS);
}

static int list_contents(struct bs_object *object, struct bs_error *error)
{
    struct bpf_program *program = NULL;
    while ((program = bpf_object__next_program(object->file, program))) {
        struct bpf_program **slot = BS_PUSH(&object->programs, error);
        if (!slot)
            return -1;
        *slot = program;
        set_tc_type(program);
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
    errno = 0;
    object->file = bpf_object__open(path);
    if (object->file)
        return list_contents(object, error);
    if (bs_libbpf_log_lacked_memory())
        errno = ENOMEM;
    if (errno == EACCES || bs_is_shortage(errno))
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
    object->users = 1;
    if (open_file(object, path, error) == 0)
        return object;
    bs_object_free(object);
    return NULL;
}

void bs_object_choose(struct bs_object *object, size_t index, bool is_wanted)
{
    struct bpf_program *program = object->programs.items[index];
    /* libbpf 1.1 reads the kernel's BTF only for a program's sake, and crashes on a struct_ops map without
     * it. */
    if (bpf_program__type(program) != BPF_PROG_TYPE_STRUCT_OPS)
        bpf_program__set_autoload(program, is_wanted);
}

int bs_object_resize_map(struct bpf_map *map, uint32_t entries, struct bs_error *error)
{
    int result = bpf_map__set_max_entries(map, entries);
    return result < 0 ? bs_fail_errno(error, result, "cannot set the size of %s", bpf_map__name(map)) : 0;
}

uint32_t bs_object_find_type(const struct bs_object *object, const char *kind, const char *name)
{
    static const struct {
        const char *word;
        uint32_t kind;
    } kinds[] = {{"struct", BTF_KIND_STRUCT},
                 {"union", BTF_KIND_UNION},
                 {"enum", BTF_KIND_ENUM},
                 {"enum", BTF_KIND_ENUM64},
                 {"typedef", BTF_KIND_TYPEDEF}};
    const struct btf *btf = bpf_object__btf(object->file);
    int id = 0;
    for (size_t i = 0; btf && id <= 0 && i < BS_LENGTH(kinds); i++)
        if (strcmp(kind, kinds[i].word) == 0)
            id = btf__find_by_name_kind(btf, name, kinds[i].kind);
    return id > 0 ? id : 0;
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
    *program = (struct bs_object_program){.info_size = sizeof(program->info)};
    program->name = bpf_program__name(found);
    program->section = bpf_program__section_name(found);
    program->type = bs_program_type_name(bpf_program__type(found));
    program->fd = bpf_program__fd(found);
    if (program->fd >= 0 && bpf_obj_get_info_by_fd(program->fd, &program->info, &program->info_size) < 0)
        return bs_fail_errno(error, errno, "cannot read %s", program->name);
    return 0;
}

void bs_object_free(struct bs_object *object)
{
    if (--object->users > 0)
        return;
    bpf_object__close(object->file);
    free(object->programs.items);
    free(object->maps.items);
    free(object);
}
