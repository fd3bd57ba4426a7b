#include "core/bpf/link_target.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "core/bpf/kept_program.h"
#include "core/bpf/program.h"
#include "core/bpf/test_run.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"
#include "link_questions.h"
#include "link_target.skel.h"

enum {
    REMEMBERED_LINKS = 256
};

struct target {
    uint32_t link, program, function;
    char kernel_function[64];
};

/* Relocating the reader and looking up a function both parse the kernel's BTF, so their results are kept. */
static _Thread_local struct target remembered[REMEMBERED_LINKS];
static _Thread_local struct bs_kept_program kept_reader;

static int relocate_reader(struct bs_error *error)
{
    struct link_target_bpf *skeleton = link_target_bpf__open_and_load();
    if (!skeleton)
        return bs_fail_load(error, errno, BS_NEEDS_TRACING, "the program that reads links");
    bs_program_keep(&kept_reader, skeleton->progs.bpfscript_link, 0);
    link_target_bpf__destroy(skeleton);
    return 0;
}

static int ask(int link, uint32_t answers[LINK_QUESTIONS], struct bs_error *error)
{
    if (!kept_reader.length && relocate_reader(error) < 0)
        return -1;
    int reader = bs_kept_program_load(&kept_reader);
    int result =
        reader < 0 ? bs_fail_load(error, reader, BS_NEEDS_TRACING, "the program that reads links") : 0;
    for (int question = 0; question < LINK_QUESTIONS && result == 0; question++) {
        uint64_t arguments[] = {link, question};
        struct bs_test_run run = {.context = arguments, .context_size = sizeof(arguments), .repeat = 1};
        result = bs_test_run(reader, &run, error);
        answers[question] = run.retval;
    }
    bs_close(&reader);
    return result;
}

static int read_target(int fd, struct target *target, struct bs_error *error)
{
    uint32_t answers[LINK_QUESTIONS] = {0};
    if (ask(fd, answers, error) < 0)
        return -1;
    if (answers[LINK_IS_ON_PROGRAM]) {
        target->program = answers[LINK_OBJECT_ID];
        target->function = answers[LINK_TYPE_ID];
        return 0;
    }
    struct bs_btf_cache cache = {0};
    const char *name = bs_kernel_function_name(answers[LINK_OBJECT_ID], answers[LINK_TYPE_ID], &cache);
    snprintf(target->kernel_function, sizeof(target->kernel_function), "%s", name ?: "");
    bs_btf_cache_clear(&cache);
    return 0;
}

int bs_link_target_complete(int fd, struct bs_attachment *link, struct bs_error *error)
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
