/*
 * Usage: stalled_switch MAP_ID PID MILLISECONDS
 * Holds the seqlock of a sleeping thread's off-CPU totals for that long, as happens when a hypervisor takes
 * away a CPU in the middle of a switch. Prints "ready" once it does.
 *
 * Usage: stalled_switch MAP_ID [spin]
 * Waits twice for a child. The second child holds its seqlock, so the switch that ends that wait goes unseen.
 * With "spin", it makes fifty such waits, and spins for 5 ms after each. It then prints "done" and sleeps.
 *
 * Usage: stalled_switch MAP_ID move PROCS
 * Makes one such wait. 100 ms before its end, the child moves it to the cgroup with that cgroup.procs.
 */
// build: -lbpf
#include <bpf/bpf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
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

/* The totals alone do not tell, since the kernel itself may have hidden the end of an earlier wait. */
static bool does_parent_wait(void)
{
    char path[64], function[64] = "";
    snprintf(path, sizeof(path), "/proc/%d/wchan", getppid());
    FILE *file = fopen(path, "r");
    if (!file || !fgets(function, sizeof(function), file))
        err(1, "read %s", path);
    fclose(file);
    return strstr(function, "do_wait");
}

static const char *cgroup_procs;

static void move_parent(void)
{
    FILE *file = fopen(cgroup_procs, "w");
    if (!file || fprintf(file, "%d", getppid()) < 0 || fclose(file))
        err(1, "write %s", cgroup_procs);
    usleep(100000);
}

__attribute__((weak, noinline)) void wait_for_child(int map, int own, bool is_unseen)
{
    if (fork() == 0) {
        while (!does_parent_wait())
            usleep(1000);
        for (;; usleep(1000)) {
            struct offcpu_totals totals = totals_of(map, own);
            if (totals.bucket >= BUCKET_SLEEPING && totals.sequence % 2 == 0)
                break;
        }
        if (cgroup_procs)
            move_parent();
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

static __attribute__((noinline)) void spin(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 200; clock() < end;)
        for (volatile int i = 0; i < 10000; i++) {
        }
}

int main(int count, char **words)
{
    if (count < 2 || count > 4)
        errx(2, "usage: stalled_switch MAP_ID [spin | move PROCS | PID MILLISECONDS]");
    bool moves = count == 4 && !strcmp(words[2], "move");
    int map = bpf_map_get_fd_by_id(strtoul(words[1], NULL, 10));
    int thread = (int)syscall(SYS_pidfd_open, count < 4 || moves ? getpid() : strtol(words[2], NULL, 10), 0);
    if (map < 0 || thread < 0)
        err(1, "open the map and the thread");
    setlinebuf(stdout);
    if (count == 2) {
        wait_for_child(map, thread, false);
        wait_for_child(map, thread, true);
        return 0;
    }
    if (moves) {
        cgroup_procs = words[3];
        wait_for_child(map, thread, true);
        return 0;
    }
    if (count == 3) {
        for (int i = 0; i < 50; i++) {
            wait_for_child(map, thread, true);
            spin();
        }
        puts("done");
        return pause();
    }
    add_to_sequence(map, thread, 1);
    puts("ready");
    usleep(strtoul(words[3], NULL, 10) * 1000);
    add_to_sequence(map, thread, -1);
    return 0;
}
