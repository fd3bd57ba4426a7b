#include "core/recorder/backlog.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "core/system/clock.h"

enum {
    CHUNK_WORDS = (512 << 10) / sizeof(uint64_t),
    MAX_RECORD_WORDS = 1 + BS_MAX_BACKLOG_RECORD / sizeof(uint64_t),
    MIN_CHUNKS = 2,
};

/* A fresh chunk costs page faults, so one that has been read is kept for this long. */
static const uint64_t SPARE_NANOSECONDS = 2000000000;

/* Each record follows a word that has its length. */
struct bs_backlog_chunk {
    struct bs_backlog_chunk *next;
    size_t used, read;
    uint64_t spare_since;
    uint64_t words[CHUNK_WORDS];
};

void bs_backlog_init(struct bs_backlog *backlog, size_t max_bytes)
{
    *backlog = (struct bs_backlog){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .max_chunks = MAX(max_bytes / sizeof(struct bs_backlog_chunk), (size_t)MIN_CHUNKS),
    };
}

/* malloc would keep the pages of a burst after they were freed. */
static struct bs_backlog_chunk *new_chunk(void)
{
    void *chunk = mmap(NULL, sizeof(struct bs_backlog_chunk), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return chunk == MAP_FAILED ? NULL : chunk;
}

static void free_chunks(struct bs_backlog_chunk *chunk)
{
    for (struct bs_backlog_chunk *next; chunk; chunk = next) {
        next = chunk->next;
        munmap(chunk, sizeof(*chunk));
    }
}

void bs_backlog_free(struct bs_backlog *backlog)
{
    free_chunks(backlog->first);
    free_chunks(backlog->spare);
    free_chunks(backlog->being_read);
}

static bool last_has_room(const struct bs_backlog *backlog)
{
    return backlog->last && backlog->last->used + MAX_RECORD_WORDS <= CHUNK_WORDS;
}

bool bs_backlog_has_room(struct bs_backlog *backlog)
{
    if (last_has_room(backlog))
        return true;
    if (backlog->chunks == backlog->max_chunks)
        return false;
    if (!backlog->spare && (backlog->spare = new_chunk()))
        backlog->spare->spare_since = bs_kernel_now();
    return backlog->spare != NULL;
}

void *bs_backlog_add(struct bs_backlog *backlog, size_t size)
{
    if (!last_has_room(backlog)) {
        struct bs_backlog_chunk *chunk = backlog->spare;
        backlog->spare = chunk->next;
        chunk->next = NULL;
        chunk->used = chunk->read = 0;
        *(backlog->last ? &backlog->last->next : &backlog->first) = chunk;
        backlog->last = chunk;
        backlog->chunks++;
    }
    uint64_t *record = &backlog->last->words[backlog->last->used];
    record[0] = 1 + howmany(size, sizeof(uint64_t));
    backlog->last->used += record[0];
    backlog->added++;
    return record + 1;
}

/* The chunk that is being filled counts only as far as it is, and that which is being read not at all. */
double bs_backlog_fullness(const struct bs_backlog *backlog)
{
    if (!backlog->last)
        return 0;
    double chunks = (double)backlog->chunks - 1 + (double)backlog->last->used / CHUNK_WORDS;
    return chunks / (double)backlog->max_chunks;
}

/* The spares are in order, with the newest first. That one always stays. */
static struct bs_backlog_chunk *take_old_spares(struct bs_backlog *backlog, uint64_t now)
{
    struct bs_backlog_chunk *kept = backlog->spare;
    if (!kept)
        return NULL;
    while (kept->next && now < kept->next->spare_since + SPARE_NANOSECONDS)
        kept = kept->next;
    struct bs_backlog_chunk *old = kept->next;
    kept->next = NULL;
    return old;
}

static void take_next_chunk(struct bs_backlog *backlog)
{
    uint64_t now = bs_kernel_now();
    pthread_mutex_lock(&backlog->lock);
    if (backlog->being_read) {
        backlog->being_read->spare_since = now;
        backlog->being_read->next = backlog->spare;
        backlog->spare = backlog->being_read;
    }
    if ((backlog->being_read = backlog->first)) {
        backlog->chunks--;
        if (!(backlog->first = backlog->first->next))
            backlog->last = NULL;
        backlog->being_read->next = NULL;
    }
    struct bs_backlog_chunk *old = take_old_spares(backlog, now);
    pthread_mutex_unlock(&backlog->lock);
    free_chunks(old);
}

void *bs_backlog_peek(struct bs_backlog *backlog)
{
    if (!backlog->being_read || backlog->being_read->read == backlog->being_read->used)
        take_next_chunk(backlog);
    return backlog->being_read ? &backlog->being_read->words[backlog->being_read->read + 1] : NULL;
}

void bs_backlog_pop(struct bs_backlog *backlog)
{
    backlog->being_read->read += backlog->being_read->words[backlog->being_read->read];
    backlog->read++;
}
