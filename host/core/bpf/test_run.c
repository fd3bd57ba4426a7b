#include "core/bpf/test_run.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "core/system/kernel_error.h"
#include "core/system/wait.h"

/* Newer than the headers that we build with. */
enum {
    TYPE_NETFILTER = 32,
    ATTACH_NETFILTER = 45
};

static int call(int fd, struct bpf_test_run_opts *options, struct bs_error *error)
{
    const struct bpf_test_run_opts asked = *options;
    int result;
    /* Linux 5.10 lets a signal spoil even a single run. */
    while ((result = bpf_prog_test_run_opts(fd, options)) == -EINTR && asked.repeat <= 1)
        *options = asked;
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_BPF, "cannot test-run the program") : 0;
}

/* For the types that the kernel does not time. Unlike the wall clock, it stands still while others run. */
static double own_nanoseconds(void)
{
    return bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID) * 1e9;
}

static void ask_for_context(const struct bs_test_run *run, struct bpf_test_run_opts *options)
{
    if (run->context_return == BS_CONTEXT_COPIED) {
        options->ctx_out = run->context_out;
        options->ctx_size_out = BS_MAX_CONTEXT;
    }
}

/* A size that is still the buffer's means that the kernel has copied nothing. */
static void take_context(struct bs_test_run *run, const struct bpf_test_run_opts *options)
{
    if (options->ctx_out && options->ctx_size_out < BS_MAX_CONTEXT) {
        run->context_out_size = options->ctx_size_out;
    } else if (run->context_return != BS_CONTEXT_UNWANTED && options->ctx_in) {
        memcpy(run->context_out, options->ctx_in, run->context_size);
        run->context_out_size = run->context_size;
    }
}

/* Most types that take no packet take no count either. */
static int run_without_packet(int fd, struct bs_test_run *run, struct bs_error *error)
{
    /* A syscall program writes to its context in place. */
    char context[BS_MAX_CONTEXT];
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = run->context ? context : NULL,
                .ctx_size_in = run->context_size);
    run->nanoseconds = 0;
    for (uint32_t i = 0; i < run->repeat; i++) {
        if (run->context)
            memcpy(context, run->context, run->context_size);
        ask_for_context(run, &options);
        if (call(fd, &options, error) < 0)
            return -1;
        run->nanoseconds += (double)options.duration / run->repeat;
    }
    take_context(run, &options);
    run->retval = options.retval;
    return 0;
}

static int run_timed_by_kernel(int fd, struct bs_test_run *run, struct bs_error *error)
{
    if (run->context_size > BS_MAX_CONTEXT)
        return bs_fail(error, BS_LIMIT, "a context has at most %d bytes", BS_MAX_CONTEXT);
    if (!run->packet)
        return run_without_packet(fd, run, error);
    LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = run->packet, .data_size_in = run->packet_size,
                .data_out = run->packet_out, .data_size_out = run->packet_out ? BS_MAX_PACKET : 0,
                .ctx_in = run->context, .ctx_size_in = run->context_size, .repeat = (int)run->repeat);
    ask_for_context(run, &options);
    if (call(fd, &options, error) < 0)
        return -1;
    take_context(run, &options);
    run->packet_out_size = options.data_size_out;
    run->retval = options.retval;
    run->nanoseconds = options.duration;
    return 0;
}

int bs_test_run(int fd, struct bs_test_run *run, struct bs_error *error)
{
    double started = own_nanoseconds();
    if (run_timed_by_kernel(fd, run, error) < 0)
        return -1;
    if (!run->packet && run->nanoseconds == 0)
        run->nanoseconds = (own_nanoseconds() - started) / run->repeat;
    return 0;
}

static void count_verdict(struct bs_fresh_runs *batch, uint32_t retval)
{
    for (size_t i = 0; i < BS_MAX_VERDICTS; i++) {
        if (batch->verdicts[i].runs == 0 || batch->verdicts[i].retval == retval) {
            batch->verdicts[i].retval = retval;
            batch->verdicts[i].runs++;
            return;
        }
    }
}

int bs_test_run_fresh(int fd, struct bs_fresh_runs *batch, struct bs_error *error)
{
    struct bs_test_run run = {.repeat = 1};
    double started = own_nanoseconds();
    for (uint32_t i = 0; i < batch->runs; i++) {
        if (batch->packet_count) {
            run.packet = batch->packets[i % batch->packet_count].bytes;
            run.packet_size = batch->packets[i % batch->packet_count].size;
        }
        if (batch->context_count) {
            run.context = batch->contexts[i % batch->context_count].bytes;
            run.context_size = batch->contexts[i % batch->context_count].size;
        }
        if (run_timed_by_kernel(fd, &run, error) < 0)
            return -1;
        batch->nanoseconds += run.nanoseconds;
        count_verdict(batch, run.retval);
    }
    if (batch->packet_count == 0 && batch->nanoseconds == 0)
        batch->nanoseconds = own_nanoseconds() - started;
    return 0;
}

int bs_test_run_load_empty(int model_fd, struct bs_error *error)
{
    static const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV},
                                                  {.code = BPF_JMP | BPF_EXIT}};
    struct bpf_prog_info model = {0};
    uint32_t size = sizeof(model);
    if (bpf_obj_get_info_by_fd(model_fd, &model, &size) < 0)
        return bs_fail_errno(error, errno, "cannot read a BPF program's type");

    LIBBPF_OPTS(bpf_prog_load_opts, options);
    if (model.type == BPF_PROG_TYPE_SYSCALL)
        options.prog_flags = BPF_F_SLEEPABLE;
    else if (model.type == BPF_PROG_TYPE_SK_LOOKUP)
        options.expected_attach_type = BPF_SK_LOOKUP;
    else if (model.type == TYPE_NETFILTER)
        options.expected_attach_type = (enum bpf_attach_type)ATTACH_NETFILTER;
    int fd = bpf_prog_load(model.type, "bpfscript_empty", "GPL", return_zero, 2, &options);
    return fd >= 0 ? fd : bs_fail_kernel(error, fd, BS_NEEDS_BPF, "cannot load the program to calibrate on");
}
