/*
 * Usage: stalled_switch MAP_ID PID MILLISECONDS
 * Holds the seqlock of a sleeping thread's off-CPU totals for that long, as happens when a hypervisor takes
 * away a CPU in the middle of a switch. Prints "ready" once it does.
 */
// build: -lbpf
#include <bpf/bpf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../bpf/offcpu.h"

static void add_to_sequence(int map, int thread, int step)
{
    struct offcpu_totals totals;
    if (bpf_map_lookup_elem(map, &thread, &totals) < 0)
        err(1, "read the totals");
    totals.sequence += step;
    if (bpf_map_update_elem(map, &thread, &totals, BPF_EXIST) < 0)
        err(1, "write the totals");
}

int main(int count, char **words)
{
    if (count != 4)
        errx(2, "usage: stalled_switch MAP_ID PID MILLISECONDS");
    int map = bpf_map_get_fd_by_id(strtoul(words[1], NULL, 10));
    int thread = (int)syscall(SYS_pidfd_open, strtol(words[2], NULL, 10), 0);
    if (map < 0 || thread < 0)
        err(1, "open the map and the thread");
    add_to_sequence(map, thread, 1);
    puts("ready");
    fflush(stdout);
    usleep(strtoul(words[3], NULL, 10) * 1000);
    add_to_sequence(map, thread, -1);
    return 0;
}
