#include "core/points/hook_trial.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/bpf/program.h"
#include "core/counters/empty.h"
#include "core/points/uprobe_link.h"
#include "core/system/clock.h"
#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

enum {
    FUNCTION_BYTES = 32,
    LANDING_BYTES = 4,
};

/*
 * In the order of enum bs_instruction_kind. The functions of trials.c will not do, since a session on probe
 * points keeps its uprobes on them.
 */
#ifdef __aarch64__
#define FUNCTION(code) ".balign 32\n hint 34\n" code "\n ret\n"
#define FUNCTIONS FUNCTION("b .+4") FUNCTION("mov x9, x9") ".rept 4\n" FUNCTION("nop") ".endr\n"
#else
#define FUNCTION(code) ".balign 32\n endbr64\n" code "\n ret\n"
#define FUNCTIONS                                                                                            \
    FUNCTION("push %rax\n pop %rax")                                                                         \
    FUNCTION("mov %edi, %eax")                                                                               \
    FUNCTION("nop")                                                                                          \
    FUNCTION(".byte 0x0f, 0x1f, 0")                                                                          \
    FUNCTION(".byte 0x0f, 0x1f, 0x44, 0, 0")                                                                 \
    FUNCTION(".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0")
#endif

__asm__(".pushsection .text\n .balign 32\n hook_trial_functions:\n" FUNCTIONS ".popsection\n");

__attribute__((visibility("hidden"))) extern const char hook_trial_functions[];

struct bs_hook_trial {
    BS_ARRAY(int) programs;
    bs_point_links links;
    int test_program;
    struct bs_empty *target, *twin;
};

struct bs_hook_trial *bs_hook_trial_open(struct bs_error *error)
{
    struct bs_hook_trial *trial = calloc(1, sizeof(*trial));
    if (!trial) {
        bs_fail_memory(error);
        return NULL;
    }
    trial->test_program = -1;
    return trial;
}

void bs_hook_trial_close(struct bs_hook_trial *trial)
{
    bs_point_links_detach(&trial->links, NULL, 0);
    for (size_t i = 0; i < trial->programs.count; i++)
        bs_close(&trial->programs.items[i]);
    bs_close(&trial->test_program);
    if (trial->target)
        bs_empty_free(trial->target);
    if (trial->twin)
        bs_empty_free(trial->twin);
    free(trial->programs.items);
    free(trial->links.items);
    free(trial);
}

struct bs_own_code bs_hook_trial_instruction(enum bs_instruction_kind kind)
{
    return bs_own_code_at(hook_trial_functions + (size_t)kind * FUNCTION_BYTES + LANDING_BYTES);
}

static struct bs_empty *loaded(struct bs_empty **empty, struct bs_error *error)
{
    if (!*empty)
        *empty = bs_empty_load(BS_EMPTY_PLAIN, error);
    return *empty;
}

/* Sessions know its name, and leave it out. */
static int load_empty(enum bpf_prog_type type, const struct bpf_prog_load_opts *options,
                      struct bs_error *error)
{
    /* With 0, a tracepoint's program would hide the hit from everybody's perf events. */
    int verdict = type == BPF_PROG_TYPE_TRACEPOINT;
    const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV, .imm = verdict},
                                    {.code = BPF_JMP | BPF_EXIT}};
    int fd = bpf_prog_load(type, "bpfscript_empty", "GPL", code, BS_LENGTH(code), options);
    return fd < 0 ? bs_fail_kernel(error, fd, BS_NEEDS_TRACING, "cannot load a program to try it") : fd;
}

static int load_for_trampoline(struct bs_hook_trial *trial, enum bs_hook hook, struct bs_error *error)
{
    struct bs_program target;
    if (!loaded(&trial->target, error) || bs_program_describe(trial->target->id, &target, error) < 0)
        return -1;
    LIBBPF_OPTS(bpf_prog_load_opts, options, .attach_prog_fd = trial->target->fd,
                .attach_btf_id = target.functions[0].type_id,
                .expected_attach_type = hook == BS_HOOK_FEXIT ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY);
    return load_empty(BPF_PROG_TYPE_TRACING, &options, error);
}

static bool is_uprobe(const struct bs_point_place *place)
{
    return place->hook == BS_HOOK_UPROBE || place->hook == BS_HOOK_URETPROBE;
}

static int load_for(struct bs_hook_trial *trial, const struct bs_point_place *place, enum bs_trial_link link,
                    struct bs_error *error)
{
    if (link == BS_TRIAL_TRAMPOLINE)
        return load_for_trampoline(trial, place->hook, error);
    if (link == BS_TRIAL_RAW_TRACEPOINT)
        return load_empty(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, error);
    if (place->hook == BS_HOOK_TRACEPOINT)
        return load_empty(BPF_PROG_TYPE_TRACEPOINT, NULL, error);
    LIBBPF_OPTS(bpf_prog_load_opts, options);
    if (link == BS_TRIAL_MULTI)
        options.expected_attach_type = is_uprobe(place) ? BS_UPROBE_LINK_TYPE : BPF_TRACE_KPROBE_MULTI;
    return load_empty(BPF_PROG_TYPE_KPROBE, &options, error);
}

/* This function and the next return a descriptor, or a negative number and errno. */
static int link_multi(int program, const struct bs_point_place *place)
{
    if (is_uprobe(place)) {
        struct bs_uprobe_link link = {.path = place->name, .offsets = &place->offset, .count = 1};
        link.returns = place->hook == BS_HOOK_URETPROBE;
        link.pid = getpid();
        return bs_uprobe_link_create(program, &link);
    }
    const char *function = place->name;
    LIBBPF_OPTS(bpf_link_create_opts, options, .kprobe_multi.syms = &function, .kprobe_multi.cnt = 1,
                .kprobe_multi.flags = place->hook == BS_HOOK_KRETPROBE ? BPF_F_KPROBE_MULTI_RETURN : 0);
    return bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options);
}

static int link_to(int program, const struct bs_point_place *place, enum bs_trial_link link)
{
    if (link == BS_TRIAL_MULTI)
        return link_multi(program, place);
    if (link != BS_TRIAL_PERF_EVENT)
        return bpf_raw_tracepoint_open(link == BS_TRIAL_TRAMPOLINE ? NULL : place->name, program);
    /* Links to perf events came only with Linux 5.15. */
    int event = bs_point_event_open(place, gettid());
    if (event >= 0 && ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0)
        bs_close(&event);
    /* The program runs all the same, and the trial does not pay for counting its hits. */
    if (event >= 0 && place->hook == BS_HOOK_TRACEPOINT && ioctl(event, PERF_EVENT_IOC_DISABLE, 0) < 0)
        bs_close(&event);
    return event;
}

int bs_hook_trial_attach(struct bs_hook_trial *trial, const struct bs_point_place *place,
                         enum bs_trial_link link, struct bs_error *error)
{
    int *program = BS_PUSH(&trial->programs, error);
    if (!program)
        return -1;
    *program = load_for(trial, place, link, error);
    if (*program < 0)
        return -1;
    struct bs_point_link *attached = BS_PUSH(&trial->links, error);
    if (!attached)
        return -1;
    attached->fd = link_to(*program, place, link);
    if (attached->fd < 0)
        return bs_fail_kernel(error, errno, BS_NEEDS_TRACING | BS_NEEDS_SYS_ADMIN,
                              "cannot attach a program to try it");
    return 0;
}

/* Of the types whose test runs hit the tracepoint, a flow dissector's take the least time. */
static int test_run(int program, bool is_refused)
{
    static const char packet[16];
    static const struct bpf_flow_keys bad_context = {.nhoff = 1};
    LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = packet, .data_size_in = sizeof(packet),
                .ctx_in = is_refused ? &bad_context : NULL,
                .ctx_size_in = is_refused ? sizeof(bad_context) : 0);
    int result = bpf_prog_test_run_opts(program, &options);
    return result == 0 || errno == EINTR || (is_refused && errno == EINVAL) ? 0 : -1;
}

static bool is_test_run(int work)
{
    return work == BS_WORK_TEST_RUN || work == BS_WORK_REFUSED_TEST_RUN;
}

__attribute__((no_sanitize("undefined"))) static int work_once(struct bs_hook_trial *trial, int work)
{
    static const long syscalls[] = {
        [BS_WORK_SCHED_GET_PRIORITY_MAX] = __NR_sched_get_priority_max,
        [BS_WORK_GETEGID] = __NR_getegid,
        [BS_WORK_GETGID] = __NR_getgid,
        [BS_WORK_GETUID] = __NR_getuid,
    };
    if (is_test_run(work))
        return test_run(trial->test_program, work == BS_WORK_REFUSED_TEST_RUN);
    if (work >= BS_INSTRUCTION_KINDS)
        return syscall(syscalls[work], 0) < 0 ? -1 : 0;
    ((void (*)(void))(hook_trial_functions + (size_t)work * FUNCTION_BYTES))();
    return 0;
}

static int64_t time_runs(struct bs_empty **empty, uint32_t count, struct bs_error *error)
{
    if (!loaded(empty, error))
        return -1;
    uint64_t began = bs_kernel_now();
    return bs_empty_run(*empty, count, -1, error) < 0 ? -1 : (int64_t)(bs_kernel_now() - began);
}

int64_t bs_hook_trial_time(struct bs_hook_trial *trial, int work, uint32_t count, struct bs_error *error)
{
    if (work == BS_WORK_TARGET_RUN || work == BS_WORK_TWIN_RUN)
        return time_runs(work == BS_WORK_TARGET_RUN ? &trial->target : &trial->twin, count, error);
    if (is_test_run(work) && trial->test_program < 0 &&
        (trial->test_program = load_empty(BPF_PROG_TYPE_FLOW_DISSECTOR, NULL, error)) < 0)
        return -1;
    uint64_t began = bs_kernel_now();
    for (uint32_t i = 0; i < count; i++)
        if (work_once(trial, work) < 0)
            return bs_fail_kernel(error, errno, BS_NEEDS_SYS_ADMIN, "cannot hit a hook to try it");
    return (int64_t)(bs_kernel_now() - began);
}

int bs_hook_trial_statistics(const struct bs_hook_trial *trial, struct bs_statistics *sum,
                             struct bs_error *error)
{
    *sum = (struct bs_statistics){0};
    for (size_t i = 0; i < trial->programs.count; i++) {
        struct bs_statistics own;
        if (bs_statistics_read(trial->programs.items[i], &own, error) < 0)
            return -1;
        sum->runs += own.runs;
        sum->nanoseconds += own.nanoseconds;
    }
    return 0;
}
