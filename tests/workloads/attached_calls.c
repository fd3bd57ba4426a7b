/*
 * Usage: attached_calls COUNT [wait]
 * Calls three functions with the numbers from 1 to COUNT, and passes a USDT point with each. With "wait" it
 * first prints a line and waits for SIGUSR1, and a second thread makes the calls.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "usdt_point.h"

/* The compiler can assume nothing about a weak function, so it keeps each call. */
#define KEPT __attribute__((weak))

static long count;
static sigset_t go;

KEPT long doubled(long number)
{
    return 2 * number;
}

/* What a library call does cannot be seen, so this gets no return probe. */
KEPT long tripled(long number)
{
    return getppid() >= 0 ? 3 * number : 0;
}

KEPT long jumping(long number)
{
    return tripled(number + 1000);
}

static void *make_calls(void *waits)
{
    int signal;
    if (waits)
        sigwait(&go, &signal);
    for (long number = 1; number <= count; number++) {
        doubled(number);
        tripled(number);
        jumping(number);
        pass_point(number);
    }
    exit(0);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    count = argc > 1 ? atol(argv[1]) : 0;
    if (argc < 3)
        make_calls(NULL);
    sigaddset(&go, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &go, NULL);
    pthread_create(&thread, NULL, make_calls, &go);
    puts("ready");
    fflush(stdout);
    pthread_join(thread, NULL);
}
