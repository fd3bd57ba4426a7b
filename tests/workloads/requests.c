/*
 * Serves requests whose times are known, beside a thread that is idle: `requests MODE COUNT`.
 *
 * The mode `serve` prints a line for each request: its number, and nanoseconds by its own clocks. These are
 * the wall time inside and around `handle`, the CPU time around it, and the time that it asked to sleep.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PROBED __attribute__((weak, noinline))

static const long MILLISECOND = 1000000;

static long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

static inline __attribute__((always_inline)) long sleep_for(long length)
{
    nanosleep(&(struct timespec){.tv_nsec = length}, NULL);
    __asm__ volatile("");
    return length;
}

PROBED long wait_for_disk(void)
{
    return sleep_for(60 * MILLISECOND);
}

PROBED long wait_for_cache(void)
{
    return sleep_for(MILLISECOND / 5);
}

PROBED long compute(void)
{
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + 60 * MILLISECOND; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 10000; i++) {
        }
    return 0;
}

struct request {
    long inside, slept;
};

PROBED void handle(long number, const char *name, struct request *request)
{
    (void)name;
    long began = now(CLOCK_MONOTONIC);
    request->slept = wait_for_cache();
    if (number % 125 == 0)
        request->slept += number % 250 ? wait_for_disk() : compute();
    request->inside = now(CLOCK_MONOTONIC) - began;
}

PROBED void serve(long number)
{
    char name[64];
    struct request request;
    snprintf(name, sizeof(name), "GET /%ld \033[1m<b>", number);
    long began = now(CLOCK_MONOTONIC), used = now(CLOCK_THREAD_CPUTIME_ID);
    handle(number, name, &request);
    used = now(CLOCK_THREAD_CPUTIME_ID) - used;
    printf("%ld %ld %ld %ld %ld\n", number, request.inside, now(CLOCK_MONOTONIC) - began, used,
           request.slept);
}

PROBED void begin(long number)
{
    __asm__ volatile("" : : "r"(number));
}

PROBED void finish(void)
{
    __asm__ volatile("");
}

/* Each level waits once for the disk. */
PROBED void descend(long depth)
{
    wait_for_disk();
    if (depth > 1)
        descend(depth - 1);
    __asm__ volatile("");
}

/* The outer span waits for the disk twice: itself, and in the first of its inner spans. */
PROBED void nest(long inner)
{
    begin(0);
    for (long number = 1; number <= inner; number++) {
        begin(number);
        number == 1 ? wait_for_disk() : wait_for_cache();
        finish();
    }
    wait_for_disk();
    finish();
}

PROBED void stay_idle(void)
{
    sleep_for(MILLISECOND / 2);
}

/* An odd request fails, and never reaches its end. */
PROBED void fail_often(long number)
{
    begin(number);
    wait_for_cache();
    if (number % 2 == 0)
        finish();
    stay_idle();
}

/* The second request never returns. */
PROBED void hang(void)
{
    begin(1);
    finish();
    begin(2);
    pause();
    finish();
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    const char *mode = argv[1];
    long count = atol(argv[2]), used = now(CLOCK_THREAD_CPUTIME_ID);
    pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    if (!strcmp(mode, "recurse")) {
        descend(count);
    } else if (!strcmp(mode, "nest")) {
        nest(count);
    } else if (!strcmp(mode, "hang")) {
        hang();
    } else if (!strcmp(mode, "flood")) {
        for (long number = 1; number <= count; number++) {
            begin(number);
            if (number == count)
                wait_for_disk();
            finish();
        }
    } else if (!strcmp(mode, "empty")) {
        for (long number = 1; number <= count; number++)
            getppid();
        printf("%f\n", (double)(now(CLOCK_THREAD_CPUTIME_ID) - used) / (double)count);
    } else {
        for (long number = 1; number <= count; number++)
            (strcmp(mode, "fail") ? serve : fail_often)(number);
    }
    return 0;
}
