/*
 * Work at the end of random paths of calls, so that nearly every stack is new. Three quarters of it are under
 * often(), and the rest under seldom().
 *
 *   wandering spin      computes for ever
 *   wandering faults    at each SIGUSR1, touch() causes 400 page faults; then it prints a line
 */
// build: -fno-ipa-cp -fno-ipa-sra -fno-ipa-icf -fno-optimize-sibling-calls -Wl,-z,now
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

enum {
    DEPTH = 32,
    ROUND = 100,
    SPINS = 5000
};

static volatile char *page;

KEPT static void touch(void)
{
    *page = 1;
}

KEPT static void work(void)
{
    if (page) {
        touch();
        madvise((void *)page, 1, MADV_DONTNEED);
        return;
    }
    for (volatile int i = 0; i < SPINS; i++)
        continue;
}

static void wander(int depth);

KEPT static void left(int depth) /* NOLINT(misc-no-recursion) */
{
    wander(depth);
}

KEPT static void right(int depth) /* NOLINT(misc-no-recursion) */
{
    wander(depth);
}

KEPT static void wander(int depth) /* NOLINT(misc-no-recursion) */
{
    if (!depth)
        work();
    else if (random() % 2)
        left(depth - 1);
    else
        right(depth - 1);
}

KEPT static void often(void)
{
    for (int i = 0; i < 3; i++)
        wander(DEPTH);
}

KEPT static void seldom(void)
{
    wander(DEPTH);
}

int main(int argc, char **argv)
{
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    if (argc > 1 && strcmp(argv[1], "faults") == 0)
        page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    setlinebuf(stdout);
    for (;;) {
        for (int i = 0; i < ROUND; i++) {
            often();
            seldom();
        }
        if (page) {
            puts("ready");
            sigwaitinfo(&go, NULL);
        }
    }
}
