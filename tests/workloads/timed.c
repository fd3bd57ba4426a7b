/*
 * Usage: timed FILE COMMAND...
 * Writes the command's wall time in nanoseconds, its peak memory in bytes and its CPU time in nanoseconds to
 * FILE. A small parent is needed because a child's peak starts at its parent's size.
 */
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double nanoseconds(struct timeval time)
{
    return (double)time.tv_sec * 1e9 + (double)time.tv_usec * 1e3;
}

int main(int count, char **words)
{
    pid_t child;
    int status;
    struct rusage usage;
    double began = now();
    if (count < 3 || posix_spawnp(&child, words[2], NULL, NULL, words + 2, environ) != 0 ||
        wait4(child, &status, 0, &usage) < 0)
        return 127;
    double elapsed = now() - began;

    FILE *file = fopen(words[1], "w");
    if (!file)
        return 127;
    fprintf(file, "%.0f %ld %.0f\n", elapsed, usage.ru_maxrss * 1024,
            nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime));
    fclose(file);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
