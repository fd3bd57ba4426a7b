/*
 * Threads that want a CPU. Each mode keeps to one CPU, takes the name NAME, and goes on until it is ended.
 *
 *   rivals spin CPU NAME            never waits
 *   rivals nap CPU NAME WORK REST   works and sleeps in turn, for so many microseconds of CPU and of time
 *   rivals relay CPU NAME WORK...   a thread for each WORK, named NAME1 and so on; they work for so many
 *                                   microseconds in turn, and yield in between
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static long microseconds_run(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void work(long microseconds)
{
    for (long end = microseconds_run() + microseconds; microseconds_run() < end;)
        for (volatile int i = 0; i < 1000; i++) {
        }
}

static void *work_and_yield(void *microseconds)
{
    for (;;) {
        work(strtol(microseconds, NULL, 10));
        sched_yield();
    }
    return NULL;
}

static void start_relay(const char *name, char **lengths)
{
    for (int i = 0; lengths[i]; i++) {
        pthread_t thread;
        char numbered[32];
        snprintf(numbered, sizeof(numbered), "%s%d", name, i + 1);
        if (pthread_create(&thread, NULL, work_and_yield, lengths[i]) || pthread_setname_np(thread, numbered))
            exit(1);
    }
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(strtol(argv[2], NULL, 10), &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0 || prctl(PR_SET_NAME, argv[3]) < 0)
        return 1;
    if (!strcmp(argv[1], "relay"))
        start_relay(argv[3], argv + 4);
    puts("ready");
    fflush(stdout);
    while (!strcmp(argv[1], "relay"))
        pause();
    while (!strcmp(argv[1], "nap") && argc == 6) {
        work(strtol(argv[4], NULL, 10));
        usleep(strtol(argv[5], NULL, 10));
    }
    for (;;) {
    }
}
