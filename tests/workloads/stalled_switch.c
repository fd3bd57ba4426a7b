/*
 * Usage: stalled_switch MAP_ID PID MILLISECONDS
 * Holds the seqlock of a sleeping thread's off-CPU totals for that long, as happens when a hypervisor takes
 * away a CPU in the middle of a switch. Prints "ready" once it does.
 *
 * Usage: stalled_switch MAP_ID
 * Waits twice for a child. The second child holds its seqlock, so the switch that ends that wait goes unseen.
 */
// build: -lbpf
#include <bpf/bpf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../bpf/offcpu.h"

static struct offcpu_totals totals_of(int map, int thread)
{
    struct offcpu_totals totals;
    if (bpf_map_lookup_elem(map, &thread, &totals) < 0)
        err(1, "read the totals");
    return totals;
}

static void add_to_sequence(int map, int thread, int step)
{
    struct offcpu_totals totals = totals_of(map, thread);
    totals.sequence += step;
    if (bpf_map_update_elem(map, &thread, &totals, BPF_EXIST) < 0)
        err(1, "write the totals");
}

__attribute__((weak, noinline)) void wait_for_child(int map, int own, bool is_unseen)
{
    if (fork() == 0) {
        for (;; usleep(1000)) {
            struct offcpu_totals totals = totals_of(map, own);
            if (totals.bucket >= BUCKET_SLEEPING && totals.sequence % 2 == 0)
                break;
        }
        if (is_unseen)
            add_to_sequence(map, own, 1);
        _exit(0);
    }
    int status;
    if (wait(&status) < 0 || status)
        errx(1, "the child failed");
    if (is_unseen)
        add_to_sequence(map, own, -1);
}

int main(int count, char **words)
{
    if (count != 2 && count != 4)
        errx(2, "usage: stalled_switch MAP_ID [PID MILLISECONDS]");
    int map = bpf_map_get_fd_by_id(strtoul(words[1], NULL, 10));
    int thread = (int)syscall(SYS_pidfd_open, count == 2 ? getpid() : strtol(words[2], NULL, 10), 0);
    if (map < 0 || thread < 0)
        err(1, "open the map and the thread");
    if (count == 2) {
        wait_for_child(map, thread, false);
        wait_for_child(map, thread, true);
        return 0;
    }
    add_to_sequence(map, thread, 1);
    puts("ready");
    fflush(stdout);
    usleep(strtoul(words[3], NULL, 10) * 1000);
    add_to_sequence(map, thread, -1);
    return 0;
}
