#include "core/bpf/test_run.h"

#include <bpf/bpf.h>
#include <string.h>

#include "core/system/kernel_error.h"
#include "core/system/wait.h"

static int call(int fd, struct bpf_test_run_opts *options, struct bs_error *error)
{
    int result = bpf_prog_test_run_opts(fd, options);
    return result < 0 ? bs_fail_kernel(error, result, BS_NEEDS_BPF, "cannot test-run the program") : 0;
}

/* For the types that the kernel does not time. Unlike the wall clock, it stands still while others run. */
static double own_nanoseconds(void)
{
    return bs_clock_seconds(CLOCK_THREAD_CPUTIME_ID) * 1e9;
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
        if (call(fd, &options, error) < 0)
            return -1;
        run->nanoseconds += (double)options.duration / run->repeat;
    }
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
    if (call(fd, &options, error) < 0)
        return -1;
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
    struct bs_test_run run = {.context = batch->context, .context_size = batch->context_size, .repeat = 1};
    double started = own_nanoseconds();
    for (uint32_t i = 0; i < batch->runs; i++) {
        if (batch->packet_count) {
            run.packet = batch->packets[i % batch->packet_count].bytes;
            run.packet_size = batch->packets[i % batch->packet_count].size;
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
