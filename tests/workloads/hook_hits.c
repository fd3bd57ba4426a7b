/*
 * Hits a hook many times, and prints the nanoseconds of one hit: hook_hits WHAT ROUNDS.
 * That is the median of rounds of 100 hits. WHAT is a function below, or "getppid" or "signal".
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "usdt_point.h"

enum {
    HITS = 100
};

/* The kernel emulates the first instruction of one, and must single-step that of the other. */
#define FUNCTION(name, code)                                                                                 \
    ".globl " name "\n .type " name ", %function\n" name ":\n" code "\n ret\n .size " name ", . - " name "\n"
#ifdef __aarch64__
__asm__(".text\n" FUNCTION("emulated", "adr x9, .") FUNCTION("stepped", "mov x9, x0"));
#else
__asm__(".text\n" FUNCTION("emulated", "push %rbp\n pop %rbp") FUNCTION("stepped", "lea 1(%rdi), %eax"));
#endif
void emulated(void);
void stepped(void);

static void usdt(void)
{
    pass_point(0);
}

static void call_getppid(void)
{
    syscall(SYS_getppid);
}

static pid_t self;

/* The signal is ignored, and passes the tracepoint signal_generate on its way. */
static void send_signal(void)
{
    kill(self, SIGURG);
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*hit)(void);
    } ways[] = {{"emulated", emulated},
                {"stepped", stepped},
                {"usdt", usdt},
                {"getppid", call_getppid},
                {"signal", send_signal}};
    void (*volatile hit)(void) = NULL;
    for (size_t i = 0; argc == 3 && i < sizeof(ways) / sizeof(ways[0]); i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            hit = ways[i].hit;
    int rounds = hit ? atoi(argv[2]) : 0;
    int64_t *times = rounds > 0 ? calloc(rounds, sizeof(*times)) : NULL;
    if (!times)
        return 2;
    self = getpid();
    for (int round = 0; round < rounds; round++) {
        int64_t began = now();
        for (int i = 0; i < HITS; i++)
            hit();
        times[round] = now() - began;
    }
    qsort(times, rounds, sizeof(*times), compare);
    int64_t median = times[rounds / 2];
    printf("%.2f\n", (double)median / HITS);
    free(times);
    return 0;
}
