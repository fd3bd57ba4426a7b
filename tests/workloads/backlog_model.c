/*
 * Fills a backlog of 32 MB, reads it, and then keeps a trickle going for ten seconds of a clock of its own.
 * Prints the kilobytes that the process has gained after each of the three. A wrong record ends it.
 */
// build: -Ihost
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/recorder/backlog.c" /* NOLINT(bugprone-suspicious-include) */

enum {
    RECORD_BYTES = 8000,
    TRICKLE_ROUNDS = 100
};

static uint64_t now = 1;

uint64_t bs_kernel_now(void)
{
    return now;
}

static long resident_kilobytes(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1)
        exit(2);
    fclose(file);
    return pages * (getpagesize() / 1024);
}

static void fill(struct bs_backlog *backlog, size_t most)
{
    while (most-- && bs_backlog_has_room(backlog)) {
        unsigned char mark = (unsigned char)backlog->added;
        memset(bs_backlog_add(backlog, RECORD_BYTES), mark, RECORD_BYTES);
    }
}

static void empty(struct bs_backlog *backlog)
{
    for (const unsigned char *record; (record = bs_backlog_peek(backlog)); bs_backlog_pop(backlog))
        if (record[0] != (unsigned char)backlog->read || record[RECORD_BYTES - 1] != record[0])
            exit(1);
    if (backlog->read != backlog->added)
        exit(1);
}

int main(void)
{
    struct bs_backlog backlog;
    bs_backlog_init(&backlog, 32 << 20);
    long before = resident_kilobytes();
    fill(&backlog, SIZE_MAX);
    long full = resident_kilobytes();
    empty(&backlog);
    long emptied = resident_kilobytes();
    for (int i = 0; i < TRICKLE_ROUNDS; i++) {
        now += 100000000;
        fill(&backlog, 3);
        empty(&backlog);
    }
    printf("%ld %ld %ld\n", full - before, emptied - before, resident_kilobytes() - before);
    bs_backlog_free(&backlog);
    return 0;
}
