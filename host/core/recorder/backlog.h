/*
 * A queue of records that have been copied out of the kernel's rings and wait to be unwound. It takes memory
 * only as it fills, and gives that back as it is read. Any thread may add records while it holds the lock,
 * and one thread reads them.
 */
#ifndef BS_BACKLOG_H
#define BS_BACKLOG_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BS_MAX_BACKLOG_RECORD = 68 << 10
};

struct bs_backlog {
    pthread_mutex_t lock;
    struct bs_backlog_chunk *first, *last, *spare;
    size_t chunks, max_chunks; /* that hold records */
    uint64_t added;
    /* These two are the reader's own. */
    struct bs_backlog_chunk *being_read;
    uint64_t read;
};

void bs_backlog_init(struct bs_backlog *backlog, size_t max_bytes);
void bs_backlog_free(struct bs_backlog *backlog);

/* These need the lock. After bs_backlog_has_room has said so, one record of any size can be added. */
bool bs_backlog_has_room(struct bs_backlog *backlog);
void *bs_backlog_add(struct bs_backlog *backlog, size_t size); /* aligned for any integer; it never moves */
double bs_backlog_fullness(const struct bs_backlog *backlog);  /* from 0 to 1 */

/* These take the lock themselves. The oldest record, or NULL; it holds until the next peek after its pop. */
void *bs_backlog_peek(struct bs_backlog *backlog);
void bs_backlog_pop(struct bs_backlog *backlog);

#endif
