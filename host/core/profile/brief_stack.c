#include "core/profile/brief_stack.h"

#include <string.h>

enum {
    EXISTS = 1,
    KERNEL = 2,
    SCHEDULER = 4, /* every wait ends in these, so they say nothing about it */
    LIBC = 8,
    START_UP = 16, /* what libc does before a program or a thread starts is the same everywhere */
    JVM = 32,
    GENERATED = 64,
    CPYTHON = 128, /* the interpreter's native code */
    PYTHON = 256,
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

unsigned bs_frame_traits(bool is_kernel, bool has_address, const char *name, const char *path)
{
    unsigned traits = is_kernel ? EXISTS | KERNEL : EXISTS;
    const char *bare = name + strspn(name, "_"), *file = path ? strrchr(path, '/') : NULL;
    if (is_kernel && (starts_with(bare, "schedule") || starts_with(name, "finish_task_switch") ||
                      starts_with(bare, "bpf_trace_")))
        traits |= SCHEDULER;
    if (file && (starts_with(file, "/libc.") || starts_with(file, "/libc-")))
        traits |=
            strcmp(name, "start_thread") == 0 || starts_with(name, "__libc_start_") ? LIBC | START_UP : LIBC;
    if (file && strcmp(file, "/libjvm.so") == 0)
        traits |= JVM;
    if (path && strcmp(path, "[anon]") == 0)
        traits |= GENERATED;
    if (file &&
        (starts_with(file, "/python") || starts_with(file, "/libpython") || strstr(path, "/lib-dynload/")))
        traits |= has_address ? CPYTHON : PYTHON;
    return traits;
}

struct bs_brief_stack bs_brief_stack(unsigned (*traits_at)(void *stack, size_t position), void *stack,
                                     size_t most)
{
    struct bs_brief_stack brief = {0};
    while (traits_at(stack, brief.leaf) & SCHEDULER && traits_at(stack, brief.leaf + 1))
        brief.leaf++;
    brief.own = brief.leaf;
    while (traits_at(stack, brief.own) & KERNEL)
        brief.own++;
    while (traits_at(stack, brief.own) & LIBC && traits_at(stack, brief.own + 1) & LIBC)
        brief.own++;
    /* A JVM is to Java code what libc is to C. Its own threads have no such code, and keep their frames. */
    size_t caller = brief.own;
    unsigned callee = 0;
    for (unsigned traits; (traits = traits_at(stack, caller)) & (JVM | LIBC); caller++)
        callee = traits;
    if (callee & JVM && traits_at(stack, caller) & GENERATED)
        brief.own = caller - 1;
    /* So is CPython to Python code, but its function that was called seldom has a name of any use. */
    for (caller = brief.own; traits_at(stack, caller) & (CPYTHON | LIBC);)
        caller++;
    if (traits_at(stack, caller) & PYTHON)
        brief.own = caller;
    if (!traits_at(stack, brief.own))
        brief.own = brief.leaf;
    for (unsigned next = traits_at(stack, brief.own); next;) {
        brief.has_more = brief.count == most;
        if (brief.has_more)
            break;
        next = traits_at(stack, brief.own + ++brief.count);
        if (next & START_UP)
            break;
    }
    return brief;
}
