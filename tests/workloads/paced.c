/*
 * Usage: paced ID RUNS MILLISECONDS
 * Test-runs a program RUNS times in each millisecond. Fails if it ends more than a fiftieth late, since it
 * has then not kept its pace.
 */
// build: -lbpf
#include <bpf/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MILLISECOND = 1000000,
    SECOND = 1000000000,
};

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (long long)time.tv_sec * SECOND + time.tv_nsec;
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    static const char packet[64];
    int program = bpf_prog_get_fd_by_id(strtoul(words[1], NULL, 10));
    LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = packet, .data_size_in = sizeof(packet),
                .repeat = (int)strtol(words[2], NULL, 10));
    long long length = strtoll(words[3], NULL, 10) * MILLISECOND, began = now();
    for (long long due = began + MILLISECOND; due <= began + length; due += MILLISECOND) {
        if (program < 0 || bpf_prog_test_run_opts(program, &options) < 0) {
            perror("paced");
            return 1;
        }
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / SECOND, due % SECOND}, NULL);
    }
    long long late = now() - began - length;
    if (late <= length / 50)
        return 0;
    fprintf(stderr, "paced: ended %lld ms late\n", late / MILLISECOND);
    return 1;
}
