#include "core/profile/brief_stack.h"

#include <string.h>
#include <sys/param.h>

/* How much a frame says about a program. A stack's own frames are those of its highest rank. */
enum frame_rank {
    KERNEL = 1, /* markers too */
    LIBC,
    RUNTIME, /* the native code of a virtual machine */
    STANDARD_LIBRARY,
    UNNAMED,
    NAMED,
};

/* The traits are a rank and these. */
enum {
    RANK = 7,
    SCHEDULER = 8, /* every wait ends in these, so they say nothing about it */
    START_UP = 16, /* what libc does before a program or a thread starts is the same everywhere */
    JVM = 32,
    MAYBE_STUB = 64,
    PLUMBING = 128, /* its name does not say what the program asked for */
};

static const char *const LIBC_FILES[] = {"/libc.",    "/libc-",    "/libpthread", "/ld-linux",
                                         "/ld-musl-", "/libgcc_s", NULL};
static const char *const JVM_FILES[] = {"/libjvm.so", "/libjli.so", "/libjava.so",
                                        "/libnio.so", "/libnet.so", NULL};
static const char *const PYTHON_FILES[] = {"/python", "/libpython", NULL};
/* Of Java, of C++ and Rust, and of Go. */
static const char *const STANDARD_PREFIXES[] = {
    "java.",    "jdk.",     "sun.",      "std::",    "<std::", "core::", "<core::", "alloc::",
    "<alloc::", "runtime.", "internal/", "syscall.", "os.",    "sync.",  "net.(",   NULL};

/* Each of a million frames is compared with every list, and nearly always differs at once. */
static bool starts_with(const char *text, const char *start)
{
    return *text == *start && strncmp(text, start, strlen(start)) == 0;
}

static bool starts_with_any(const char *text, const char *const *starts)
{
    while (*starts && !starts_with(text, *starts))
        starts++;
    return *starts;
}

static bool is_scheduler(const char *name)
{
    const char *bare = name + strspn(name, "_");
    return starts_with(bare, "schedule") || starts_with(name, "finish_task_switch") ||
           starts_with(bare, "bpf_trace_");
}

/* Python functions have the interpreter's mapping, and no address. */
static unsigned python_traits(struct bs_frame_facts frame)
{
    if (frame.has_address)
        return RUNTIME | PLUMBING;
    const char *source = frame.file ? frame.file : "";
    bool is_standard =
        starts_with(source, "<frozen ") || (strstr(source, "/lib/python3") && !strstr(source, "-packages/"));
    return is_standard ? STANDARD_LIBRARY : NAMED;
}

/* 0 unless its file is libc or a runtime. */
static unsigned traits_by_file(struct bs_frame_facts frame)
{
    const char *file = frame.path ? strrchr(frame.path, '/') : NULL;
    if (!file)
        return 0;
    if (starts_with_any(file, LIBC_FILES)) {
        bool starts_up = strcmp(frame.name, "start_thread") == 0 || starts_with(frame.name, "__libc_start_");
        return starts_up ? LIBC | START_UP : LIBC;
    }
    if (starts_with_any(file, JVM_FILES))
        return RUNTIME | JVM;
    if (starts_with_any(file, PYTHON_FILES) || strstr(frame.path, "/lib-dynload/"))
        return python_traits(frame);
    if (strcmp(file, "/node") == 0 || starts_with(file, "/libnode."))
        return RUNTIME | PLUMBING;
    return starts_with(file, "/libstdc++") ? STANDARD_LIBRARY : 0;
}

unsigned bs_frame_traits(struct bs_frame_facts frame)
{
    const char *name = frame.name;
    if (frame.is_kernel)
        return is_scheduler(name) ? KERNEL | SCHEDULER : KERNEL;
    if (name[0] == '[' && name[strlen(name) - 1] == ']')
        return KERNEL;
    unsigned traits = traits_by_file(frame);
    if (traits)
        return traits;
    if (starts_with_any(name, STANDARD_PREFIXES))
        return STANDARD_LIBRARY;
    if (strstr(name, "+0x") || starts_with(name, "0x"))
        return UNNAMED;
    bool is_generated = frame.path && strcmp(frame.path, "[anon]") == 0;
    return is_generated && !strchr(name, '.') ? NAMED | MAYBE_STUB : NAMED;
}

struct brief_reader {
    unsigned (*traits_at)(void *stack, size_t position);
    void *stack;
    size_t leaf;
};

/* 0 where the frames that matter end. Generated code next to a JVM's own is a stub, unless it is a method. */
static unsigned read_traits(const struct brief_reader *reader, size_t position)
{
    unsigned traits = reader->traits_at(reader->stack, position);
    if (traits & START_UP && position > reader->leaf)
        return 0;
    if (!(traits & MAYBE_STUB))
        return traits;
    unsigned callee = position ? reader->traits_at(reader->stack, position - 1) : 0;
    return (callee | reader->traits_at(reader->stack, position + 1)) & JVM ? RUNTIME | PLUMBING : traits;
}

static unsigned highest_rank(const struct brief_reader *reader)
{
    unsigned highest = 0, traits;
    for (size_t position = reader->leaf; highest < NAMED && (traits = read_traits(reader, position));
         position++)
        highest = MAX(highest, traits & RANK);
    return highest;
}

struct bs_brief_stack bs_brief_stack(unsigned (*traits_at)(void *stack, size_t position), void *stack,
                                     bool wants_leaf)
{
    struct bs_brief_stack brief = {0};
    struct brief_reader reader = {traits_at, stack, 0};
    while (traits_at(stack, reader.leaf) & SCHEDULER && traits_at(stack, reader.leaf + 1))
        reader.leaf++;
    unsigned own_rank = highest_rank(&reader), traits;
    if (!own_rank)
        return brief;

    /* The program's innermost frame counts even without a name, since it tells one call from another. */
    size_t first = reader.leaf, entry = 0;
    for (; ((traits = read_traits(&reader, first)) & RANK) < MIN(own_rank, UNNAMED); first++) {
        if ((traits & RANK) > KERNEL && !(traits & PLUMBING)) {
            brief.has_entry = true;
            entry = first;
        }
    }
    brief.has_leaf = wants_leaf && reader.leaf < (brief.has_entry ? entry : first);
    if (brief.has_leaf)
        brief.positions[brief.count++] = reader.leaf;
    if (brief.has_entry)
        brief.positions[brief.count++] = entry;
    brief.positions[brief.count++] = first;

    /* Kernel frames out here have called a BPF program. */
    size_t most = brief.count - 1 + BS_BRIEF_FRAMES;
    for (size_t position = first + 1; !brief.has_more && (traits = read_traits(&reader, position));
         position++) {
        if ((traits & RANK) != own_rank && (traits & RANK) != KERNEL)
            continue;
        brief.has_more = brief.count == most;
        if (!brief.has_more)
            brief.positions[brief.count++] = position;
    }
    return brief;
}
