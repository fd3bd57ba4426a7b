#include "core/recorder/sample_extension.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/recorder/guarded_programs.h"
#include "core/system/features.h"

static const char HIDES_PROGRAMS[] =
    "the machine has kprobe or tracepoint programs, whose samples would be lost "
    "if BPF added to those of whole CPUs or cgroups";
static const char HIDES_MAP_CALLS[] = "processes are busy with BPF maps, and those samples would be lost "
                                      "if BPF added to those of whole CPUs or cgroups";

enum {
    FEWEST_BPF_CALLS = 5,
    SAMPLES_PER_BPF_CALL = 200,
};

int bs_sample_extension_outlets(const struct bs_sample_extension *extension)
{
    return extension->object ? bpf_object__find_map_fd_by_name(extension->object, "sample_outlets") : -1;
}

int bs_sample_extension_use(struct bs_sample_extension *extension, const struct bpf_object *object,
                            struct bs_error *error)
{
    extension->has_tried = true;
    extension->object = object;
    return bs_sample_queue_open_outlets(extension->queue, bs_sample_extension_outlets(extension), error);
}

/* Which command it is does not always show, as the kernel inlines those for maps. Loading is none of them. */
static bool may_be_map_call(const struct bs_kernel_frames *kernel)
{
    for (size_t i = 0; i < kernel->count; i++) {
        const char *name = kernel->items[i].name;
        if (!name)
            continue;
        if (!strcmp(name, "bpf_check") || !strcmp(name, "bpf_prog_load"))
            return false;
        if (strstr(name, "_sys_bpf"))
            return true;
    }
    return false;
}

void bs_sample_extension_watch(struct bs_sample_extension *extension, pid_t pid,
                               const struct bs_kernel_frames *kernel)
{
    if (extension->has_tried && !(extension->filter && extension->object))
        return;
    extension->samples++;
    extension->bpf_calls += may_be_map_call(kernel) && pid != getpid();
}

/* The kernel also drops a sample in the middle of a system call on a map. The rest of the call shows. */
static const char *find_obstacle(struct bs_sample_extension *extension)
{
    if (extension->bpf_calls >= FEWEST_BPF_CALLS &&
        extension->bpf_calls * SAMPLES_PER_BPF_CALL >= extension->samples)
        return HIDES_MAP_CALLS;
    return bs_guarded_program_exists(&extension->checked_program, true) ? HIDES_PROGRAMS : NULL;
}

static void stop(struct bs_sample_extension *extension, const char *obstacle)
{
    bs_sample_queue_unfilter(extension->queue);
    extension->object = NULL;
    extension->obstacle = obstacle;
}

void bs_sample_extension_start(struct bs_sample_extension *extension, struct stack_copying copying)
{
    if (extension->has_tried)
        return;
    extension->has_tried = true;
    struct bs_error error;
    if (!bs_kernel_extends_samples() || (extension->obstacle = find_obstacle(extension)))
        return;
    if ((extension->filter = bs_sample_filter_open(NULL, 0, copying, &error)) &&
        (bs_sample_extension_use(extension, bs_sample_filter_object(extension->filter), &error) < 0 ||
         bs_sample_queue_filter(extension->queue, bs_sample_filter_program(extension->filter), &error) < 0))
        stop(extension, NULL);
}

void bs_sample_extension_check(struct bs_sample_extension *extension)
{
    const char *obstacle = extension->filter && extension->object ? find_obstacle(extension) : NULL;
    if (obstacle)
        stop(extension, obstacle);
}

int bs_sample_extension_chain(const struct bs_sample_extension *extension, int program,
                              struct bs_error *error)
{
    const uint32_t only = 0;
    int map = extension->object ? bpf_object__find_map_fd_by_name(extension->object, "sample_runtime") : -1;
    if (bpf_map_update_elem(map, &only, &program, BPF_ANY) < 0)
        return bs_fail_errno(error, errno, "cannot add a runtime's frames to samples");
    return 0;
}

void bs_sample_extension_close(struct bs_sample_extension *extension)
{
    bs_sample_filter_close(extension->filter);
}
