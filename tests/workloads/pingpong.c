/*
 * Two threads on one CPU that pass a byte over pipes. At each SIGUSR1 they play ROUNDS rounds, and the
 * CPU time for a switch in the quickest one is printed, in ns. With "forever", they play until they are
 * ended.
 *
 *   pingpong ROUNDS|forever
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A round lasts some ten milliseconds, so that it pays for its share of sampled stacks. */
enum {
    TRIPS = 2500
};

static int there[2], back[2];

static __attribute__((noinline)) void *answer(void *unused)
{
    char byte;
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
        ;
    return unused;
}

static __attribute__((noinline)) double play_round(void)
{
    struct timespec start, end;
    char byte = 0;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
    for (int i = 0; i < TRIPS; i++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            exit(1);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
    return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / (2 * TRIPS);
}

int main(int argc, char **argv)
{
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    pthread_t other;
    if (argc != 2 || sched_setaffinity(0, sizeof(cpus), &cpus) || pipe(there) || pipe(back) ||
        pthread_create(&other, NULL, answer, NULL))
        return 2;

    setlinebuf(stdout);
    puts("ready");
    while (!strcmp(argv[1], "forever"))
        play_round();
    while (sigwaitinfo(&go, NULL)) {
        double best = play_round();
        for (long round = strtol(argv[1], NULL, 10); round > 1; round--) {
            double next = play_round();
            best = next < best ? next : best;
        }
        printf("%.1f\n", best);
    }
}
