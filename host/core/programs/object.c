#include "core/programs/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>

#include "core/system/files.h"

struct bs_object {
    struct bpf_object *loaded;
};

static int load(struct bs_object *object, const char *path, struct bs_error *error)
{
    struct stat status;
    if (bs_file_status(path, &status, error) < 0)
        return -1;
    object->loaded = S_ISREG(status.st_mode) ? bpf_object__open(path) : NULL;
    if (!object->loaded)
        return bs_fail(error, BS_BAD_DATA, "%s is not a BPF object file", path);
    int result = bpf_object__load(object->loaded);
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_TRACING, "cannot load %s", path) : 0;
}

struct bs_object *bs_object_load(const char *path, struct bs_error *error)
{
    struct bs_object *object = calloc(1, sizeof(*object));
    if (!object) {
        bs_fail_memory(error);
        return NULL;
    }
    if (load(object, path, error) == 0)
        return object;
    bs_object_free(object);
    return NULL;
}

int bs_object_program_ids(const struct bs_object *object, bs_ids *ids, struct bs_error *error)
{
    struct bpf_program *program;
    bpf_object__for_each_program(program, object->loaded)
    {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof(info);
        if (bpf_program__fd(program) < 0)
            continue;
        if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) < 0)
            return bs_fail_errno(error, errno, "cannot read %s", bpf_program__name(program));
        uint32_t *slot = BS_PUSH(ids, error);
        if (!slot)
            return -1;
        *slot = info.id;
    }
    return 0;
}

int bs_test_run(int fd, struct bs_test_run *run, struct bs_error *error)
{
    /* Types that take no packet take no count either. */
    LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = run->packet, .data_size_in = run->packet_size,
                .repeat = run->packet ? (int)run->repeat : 0);
    for (uint32_t calls = run->packet ? 1 : run->repeat; calls > 0; calls--) {
        int result = bpf_prog_test_run_opts(fd, &options);
        if (result < 0)
            return bs_fail_kernel(error, result, BS_NEEDS_BPF, "cannot test-run the program");
    }
    run->retval = options.retval;
    run->nanoseconds = options.duration;
    return 0;
}

int bs_object_run(const struct bs_object *object, const char *program, struct bs_test_run *run,
                  struct bs_error *error)
{
    const struct bpf_program *found = bpf_object__find_program_by_name(object->loaded, program);
    if (!found)
        return bs_fail(error, BS_NOT_FOUND, "the object has no program named %s", program);
    return bs_test_run(bpf_program__fd(found), run, error);
}

void bs_object_free(struct bs_object *object)
{
    bpf_object__close(object->loaded);
    free(object);
}
