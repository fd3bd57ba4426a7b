#include "core/programs/link_target.h"

#include <stdio.h>

#include "core/programs/program.h"
#include "core/programs/test_run.h"
#include "link_target.skel.h"

enum {
    REMEMBERED_LINKS = 256
};

struct target {
    uint32_t link, program, function;
    char kernel_function[64];
};

/* A link keeps its target, and each reading parses the kernel's BTF. */
static _Thread_local struct target remembered[REMEMBERED_LINKS];

static int read_target(int fd, struct target *target, struct bs_error *error)
{
    struct link_target_bpf *skeleton = link_target_bpf__open_and_load();
    if (!skeleton)
        return bs_fail_load(error, errno, BS_NEEDS_TRACING, "the program that reads links");
    uint64_t argument = fd;
    struct bs_test_run run = {.context = &argument, .context_size = sizeof(argument), .repeat = 1};
    int result = bs_test_run(bpf_program__fd(skeleton->progs.bpfscript_link_target), &run, error);
    if (result == 0 && skeleton->bss->is_program) {
        target->program = skeleton->bss->object_id;
        target->function = skeleton->bss->type_id;
    } else if (result == 0) {
        struct bs_btf_cache cache = {0};
        const char *name = bs_kernel_function_name(skeleton->bss->object_id, skeleton->bss->type_id, &cache);
        snprintf(target->kernel_function, sizeof(target->kernel_function), "%s", name ?: "");
        bs_btf_cache_clear(&cache);
    }
    link_target_bpf__destroy(skeleton);
    return result;
}

int bs_link_complete_target(int fd, struct bs_attachment *link, struct bs_error *error)
{
    static _Thread_local bool kernel_tells;
    struct bs_program program;
    if (!kernel_tells && bs_program_describe(link->program, &program, error) < 0)
        return error->kind == BS_NOT_FOUND ? 0 : -1;
    kernel_tells = kernel_tells || BS_KERNEL_TELLS(&program, attach_btf_id);
    if (kernel_tells)
        return 0;

    struct target *target = &remembered[link->link % REMEMBERED_LINKS];
    if (target->link != link->link) {
        *target = (struct target){0};
        /* Without the kernel's BTF the link is still listed, with no target. */
        if (read_target(fd, target, error) < 0 && error->kind != BS_UNSUPPORTED)
            return -1;
        target->link = link->link;
    }
    link->other = target->program;
    link->function = target->function;
    snprintf(link->target, sizeof(link->target), "%s", target->kernel_function);
    return 0;
}
