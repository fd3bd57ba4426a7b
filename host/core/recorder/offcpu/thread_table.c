#include "core/recorder/offcpu/thread_table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Keys are threads' ids, with which threads begin. */
static int compare(const void *left, const void *right)
{
    const struct offcpu_thread *a = left, *b = right;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

static void drop(struct bs_ledger *ledger, struct bs_thread *thread)
{
    struct bs_thread *last = ledger->threads.items[--ledger->threads.count];
    last->position = thread->position;
    ledger->threads.items[last->position] = last;
    tdelete(thread, &ledger->by_serial, compare);
    ledger->sheet->room += thread->weights.bytes;
    bs_thread_free(thread);
}

void bs_ledger_clear(struct bs_ledger *ledger)
{
    while (ledger->threads.count)
        drop(ledger, ledger->threads.items[0]);
    free(ledger->threads.items);
    free(ledger->received.items);
    ledger->threads = (__typeof__(ledger->threads)){0};
    ledger->received = (__typeof__(ledger->received)){0};
}

struct bs_thread *bs_ledger_thread(const struct bs_ledger *ledger, uint64_t serial)
{
    struct bs_thread **found = tfind(&(struct offcpu_thread){.serial = serial}, &ledger->by_serial, compare);
    return found ? *found : NULL;
}

static struct bs_thread *thread_of(struct bs_ledger *ledger, const struct offcpu_thread *id, uint64_t time,
                                   struct bs_error *error)
{
    struct bs_thread *known = bs_ledger_thread(ledger, id->serial);
    if (known)
        return known;
    struct bs_thread **place = BS_PUSH(&ledger->threads, error);
    if (!place)
        return NULL;
    struct bs_thread *thread = *place = calloc(1, sizeof(*thread));
    if (thread)
        thread->id = *id;
    if (!thread || !tsearch(thread, &ledger->by_serial, compare)) {
        free(thread);
        ledger->threads.count--;
        bs_fail_memory(error);
        return NULL;
    }
    thread->position = ledger->threads.count - 1;
    thread->first_seen = time;
    thread->share = !ledger->sheet->cutting || time <= ledger->sheet->cut;
    bs_cgroup_names_find(ledger->sheet->cgroups, id->cgroup);
    return thread;
}

int bs_ledger_find(struct bs_ledger *ledger, const struct offcpu_record *record, struct bs_thread **found,
                   struct bs_error *error)
{
    struct bs_thread *thread = thread_of(ledger, &record->thread, record->time, error);
    if (!thread)
        return -1;
    const struct offcpu_books *books = thread->books;
    bool after_books = books && record->wait + (record->kind == RECORD_END) > books->sequence;
    if (after_books && books->standing != BOOKS_CLOSED)
        bs_thread_settle(thread, ledger->sheet);
    thread->id = record->thread;
    *found = record->wait < thread->settled_wait ? NULL : thread;
    return 0;
}

int bs_ledger_receive(struct bs_ledger *ledger, const struct offcpu_books *books, struct bs_error *error)
{
    struct bs_thread *thread = thread_of(ledger, &books->thread, 0, error);
    if (!thread)
        return -1;
    thread->audited = ledger->sheet->cut;
    ledger->torn += books->standing == BOOKS_TORN && !thread->books;
    bool stale =
        thread->books && books->standing != BOOKS_CLOSED && books->sequence <= thread->books->sequence;
    if (books->standing == BOOKS_TORN || stale)
        return 0;

    struct offcpu_books *copy = malloc(sizeof(*copy));
    if (!copy)
        return bs_fail_memory(error);
    if (!thread->books) {
        struct bs_thread **place = BS_PUSH(&ledger->received, error);
        if (!place) {
            free(copy);
            return -1;
        }
        *place = thread;
    }
    *copy = *books;
    bs_thread_receive(thread, ledger->sheet, copy);
    return 0;
}

void bs_ledger_settle(struct bs_ledger *ledger)
{
    for (size_t i = 0; i < ledger->received.count; i++)
        bs_recent_stacks_note(&ledger->recent, ledger->received.items[i]);
    for (size_t i = 0; i < ledger->received.count; i++) {
        struct bs_thread *thread = ledger->received.items[i];
        if (!thread->books)
            continue;
        bool closed = thread->books->standing == BOOKS_CLOSED;
        bs_recent_stacks_lend(&ledger->recent, thread);
        bs_thread_settle(thread, ledger->sheet);
        if (closed)
            drop(ledger, thread);
    }
    ledger->received.count = 0;
}

void bs_ledger_write_off(struct bs_ledger *ledger, const uint64_t unfiled[OFFCPU_STATES],
                         uint64_t lost_threads)
{
    struct bs_sheet *sheet = ledger->sheet;
    for (size_t i = ledger->threads.count; lost_threads && i-- > 0;) {
        struct bs_thread *thread = ledger->threads.items[i];
        if (thread->audited != sheet->cut && thread->first_seen <= sheet->cut) {
            bs_thread_sum(thread, ledger->unfiled_booked);
            drop(ledger, thread);
        }
    }
    ledger->written_off = lost_threads;
    for (enum offcpu_state state = 0; state < OFFCPU_STATES; state++) {
        double rest = (double)unfiled[state] - ledger->unfiled_booked[state];
        if (rest <= 0)
            continue;
        bs_sheet_add(
            sheet, &(struct bs_entry){.stack = sheet->marks[BS_MARK_LOST], .state = state, .total = rest}, 1);
        ledger->unfiled_booked[state] += rest;
    }
}

void bs_ledger_resume(struct bs_ledger *ledger)
{
    if (!ledger->sheet->cutting)
        return;
    bs_sheet_resume(ledger->sheet);
    for (size_t i = 0; i < ledger->threads.count; i++)
        ledger->threads.items[i]->share = 1;
}

int bs_ledger_renew(struct bs_ledger *ledger, struct bs_error *error)
{
    struct bs_stack_table *old = bs_sheet_renew(ledger->sheet, error);
    if (!old)
        return -1;
    for (size_t i = 0; i < ledger->threads.count; i++)
        bs_thread_move(ledger->threads.items[i], ledger->sheet);
    memset(&ledger->recent, 0, sizeof(ledger->recent));
    bs_stack_table_close(old);
    return 0;
}
