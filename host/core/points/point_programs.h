/* The programs and maps of one session on probe points. They do nothing until point_links.h attaches them. */
#ifndef BS_POINT_PROGRAMS_H
#define BS_POINT_PROGRAMS_H

#include <stdint.h>
#include <sys/types.h>

#include "core/bpf/target_set.h"
#include "points.h"

/* In the order of the list in lua/bpfscript/measure/points/plan.lua. */
enum bs_hook {
    BS_HOOK_UPROBE,
    BS_HOOK_URETPROBE,
    BS_HOOK_KPROBE,
    BS_HOOK_KRETPROBE,
    BS_HOOK_FENTRY,
    BS_HOOK_FEXIT,
    BS_HOOK_TRACEPOINT,
    BS_HOOK_SYSCALL_ENTER,
    BS_HOOK_SYSCALL_EXIT,
    BS_HOOK_SWITCH,    /* needed for perf events */
    BS_HOOK_RESUME,    /* likewise; attaching it does nothing where the kernel lacks it */
    BS_HOOK_EXIT,      /* needed for calls */
    BS_HOOK_EXIT_TWIN, /* likewise, where the kernel may skip that one */
    BS_HOOK_FORK,      /* needed for bs_point_programs_next_fork */
    BS_HOOK_EXEC,      /* likewise */
    BS_HOOKS
};

enum {
    BS_POINT_MAX_CALLS = 1 << 17,
    BS_POINT_MAX_CELLS = 1 << 17,
};

/* The descriptors of a recorder's maps, for point_spans.h. */
struct bs_span_maps {
    int threads, ring, sums;
};

struct bs_point_plan {
    struct point_settings settings;
    const struct point_site *sites; /* site 0 is not used */
    uint32_t site_count, point_count, cpu_count;
    bool hooks[BS_HOOKS];
    bool syscalls_use_perf;      /* their places have the ids of tracepoints */
    const char *fentry_function; /* any of those that get fentry or fexit programs */
    struct bs_target_set targets;
    struct bs_span_maps span_maps;
    pid_t held; /* a child that counts only from its exec, or 0 */
};

struct bs_point_programs;

struct bs_point_programs *bs_point_programs_open(const struct bs_point_plan *plan, struct bs_error *error);
void bs_point_programs_close(struct bs_point_programs *programs); /* takes NULL */

const struct point_settings *bs_point_programs_settings(const struct bs_point_programs *programs);

/* The memory that the programs share with us. */
volatile struct point_state *bs_point_programs_state(const struct bs_point_programs *programs);

enum bs_point_map_name {
    BS_POINT_EVENTS,
    BS_POINT_CELLS,
    BS_POINT_BUCKETS,
    BS_POINT_RING,
    BS_POINT_PYTHON_PROGRAMS,
};

struct bs_point_map {
    int fd;
    uint32_t key_bytes, value_bytes, capacity;
};

struct bs_point_map bs_point_programs_map(const struct bs_point_programs *programs,
                                          enum bs_point_map_name name);

/* Whether any number of uprobes on one file share a link, as they can from Linux 6.6. */
bool bs_point_programs_share_links(const struct bs_point_programs *programs);

/* The descriptor of a hook's program, which stays the session's. Each `function` has its own fentry program.
 */
int bs_point_programs_for(struct bs_point_programs *programs, enum bs_hook hook, uint32_t function,
                          struct bs_error *error);

/* Drops the calls that have begun, and returns their number. Call it while the programs are not active. */
uint32_t bs_point_programs_drop_calls(struct bs_point_programs *programs);

/* Sends a trace's calls that have begun, as unfinished. Call it while the programs are not active. */
int bs_point_programs_flush(struct bs_point_programs *programs, struct bs_error *error);

/* What a trace has sent and lost so far. */
struct point_sending bs_point_programs_sending(const struct bs_point_programs *programs);

/* A process that has become a target since the last call, or 0. */
pid_t bs_point_programs_next_fork(struct bs_point_programs *programs);

/* How often the kernel did not run a program, because another was running. That counts any thread's hits. */
uint64_t bs_point_programs_missed(const struct bs_point_programs *programs);

/* Threads that should be targets, and for which the kernel had no memory. */
uint64_t bs_point_programs_untracked(const struct bs_point_programs *programs);

#endif
