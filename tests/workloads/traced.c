/*
 * Calls for traces whose order and stacks are known: traced relay|nested|callers|deep COUNT.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

/* The compiler may assume nothing of a weak function, so each stays a real call. */
#define PROBED __attribute__((weak, noinline))
#define KEEP() __asm__ volatile("" ::: "memory")

enum {
    RUNNERS = 3,
    DEEP_BYTES = 1 << 15
};

static long count;
static sem_t batons[RUNNERS];

/* These three call only each other, so they get return probes where the kernel allows that. */
PROBED long inner(long number)
{
    KEEP();
    return number;
}

PROBED long middle(long number)
{
    return inner(number) + 1;
}

PROBED long outer(long number)
{
    return middle(number) + 1;
}

/* The threads take turns, so that `inner` gets 0, 1, 2 and so on. */
static void *runner(void *baton)
{
    long self = (sem_t *)baton - batons;
    for (long number = self; number < count; number += RUNNERS) {
        sem_wait(&batons[self]);
        inner(number);
        sem_post(&batons[(self + 1) % RUNNERS]);
    }
    return NULL;
}

static void relay(void)
{
    pthread_t threads[RUNNERS];
    for (int i = 0; i < RUNNERS; i++)
        sem_init(&batons[i], 0, i == 0);
    for (int i = 0; i < RUNNERS; i++)
        pthread_create(&threads[i], NULL, runner, &batons[i]);
    for (int i = 0; i < RUNNERS; i++)
        pthread_join(threads[i], NULL);
}

PROBED void often(void)
{
    for (long i = 0; i < 3 * count; i++)
        inner(10);
}

PROBED void seldom(void)
{
    for (long i = 0; i < count; i++)
        inner(1000);
}

PROBED void deep(void)
{
    char bytes[DEEP_BYTES];
    memset(bytes, 1, sizeof(bytes));
    inner((long)bytes);
    KEEP();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    count = atol(argv[2]);
    if (strcmp(argv[1], "relay") == 0) {
        relay();
    } else if (strcmp(argv[1], "nested") == 0) {
        outer(count);
    } else if (strcmp(argv[1], "deep") == 0) {
        deep();
    } else {
        often();
        seldom();
    }
    return 0;
}
