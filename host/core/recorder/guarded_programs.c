#include "core/recorder/guarded_programs.h"

#include <stdlib.h>
#include <string.h>

#include "core/bpf/program.h"

static bool is_guarded(uint32_t id, bool counts_ours)
{
    static const char ours[] = "bpfscript_";
    struct bs_program program;
    struct bs_error ignored;
    return bs_program_describe(id, &program, &ignored) == 0 &&
           (program.info.type == BPF_PROG_TYPE_KPROBE || program.info.type == BPF_PROG_TYPE_TRACEPOINT) &&
           (counts_ours || strncmp(program.info.name, ours, strlen(ours)) != 0);
}

bool bs_guarded_program_exists(uint32_t *checked, bool counts_ours)
{
    bs_ids ids = {0};
    struct bs_error error;
    bool is_found = bs_program_ids(*checked, &ids, &error) < 0;
    for (size_t i = 0; i < ids.count && !is_found; i++) {
        *checked = ids.items[i];
        is_found = is_guarded(ids.items[i], counts_ours);
    }
    free(ids.items);
    return is_found;
}

/* The functions that hold the kernel's guard while they call a program. */
static bool is_guard(const char *name)
{
    static const char multi[] = "kprobe_multi_link_";
    return name && (!strcmp(name, "trace_call_bpf") || !strncmp(name, multi, strlen(multi)));
}

bool bs_guarded_program_runs(const struct bs_kernel_frames *kernel)
{
    bool in_program = false;
    for (size_t i = 0; i < kernel->count; i++) {
        in_program |= kernel->items[i].kind == BS_FRAME_BPF;
        if (in_program && is_guard(kernel->items[i].name))
            return true;
    }
    return false;
}
