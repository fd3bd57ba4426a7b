#include "core/recorder/offcpu/thread.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What the samples with one stack and waker stand for, beyond themselves. */
struct bs_weight {
    struct bs_weight_key {
        const struct bs_stack *stack;
        struct bs_waker waker;
        uint64_t account;
    } key;
    struct bs_amount amount;
    struct bs_weight *next;
};

static struct bs_amount amount_of(const struct offcpu_tally *tally)
{
    return (struct bs_amount){(double)tally->time, (double)tally->queued, (double)tally->count};
}

static struct bs_amount plus(struct bs_amount a, struct bs_amount b, double times)
{
    return (struct bs_amount){a.time + b.time * times, a.queued + b.queued * times,
                              a.count + b.count * times};
}

static struct bs_amount scaled(struct bs_amount amount, double times)
{
    return plus((struct bs_amount){0}, amount, times);
}

static double length_of(struct bs_amount amount)
{
    return amount.time + amount.queued;
}

/* An open wait's queueing is known only to within a tick, so one part can come out below what was booked. */
static struct bs_amount beyond(struct bs_amount whole, struct bs_amount booked)
{
    struct bs_amount rest = plus(whole, booked, -1);
    double length = fmax(length_of(rest), 0), queued = fmin(fmax(rest.queued, 0), length);
    return (struct bs_amount){length - queued, queued, fmax(rest.count, 0)};
}

static void forget_weights(struct bs_thread *thread)
{
    bs_hash_table_free(&thread->weights);
    thread->first_weight = NULL;
}

void bs_thread_free(struct bs_thread *thread)
{
    forget_weights(thread);
    free(thread->books);
    free(thread);
}

/* `whole` is the wait of which `amount` is a part, or NULL if `amount` is an estimate. */
static void book(struct bs_thread *thread, struct bs_sheet *sheet, const struct bs_weight_key *key,
                 struct bs_amount amount, const struct bs_amount *whole)
{
    thread->accounts[key->account].booked = plus(thread->accounts[key->account].booked, amount, 1);
    struct bs_entry entry = {
        .thread = &thread->id,
        .stack = key->stack,
        .waker = key->waker,
        .state = offcpu_state_of(key->account),
        .total = amount.time,
        .count = amount.count,
        .longest = whole ? whole->time : 0,
        .estimated = !whole && amount.count > 0,
    };
    bs_sheet_add(sheet, &entry, thread->share);
    entry.state = OFFCPU_QUEUED;
    entry.total = amount.queued;
    entry.longest = whole ? whole->queued : 0;
    bs_sheet_add(sheet, &entry, thread->share);
}

static void book_mark(struct bs_thread *thread, struct bs_sheet *sheet, uint32_t account, enum bs_mark mark,
                      struct bs_amount amount)
{
    static const struct bs_amount unknown;
    struct bs_weight_key key = {.stack = sheet->marks[mark], .account = account};
    book(thread, sheet, &key, amount, mark == BS_MARK_LOST ? NULL : &unknown);
}

static void add_weight(struct bs_thread *thread, struct bs_sheet *sheet, struct bs_weight_key key,
                       struct bs_amount amount)
{
    size_t before = thread->weights.bytes, count = thread->weights.count;
    size_t extra = sizeof(struct bs_weight) - sizeof(key);
    struct bs_weight *weight = bs_hash_table_add(&thread->weights, &key, sizeof(key), extra, sheet->room);
    sheet->room -= thread->weights.bytes - before;
    if (!weight) {
        sheet->crowded = true;
        return;
    }
    if (thread->weights.count > count) {
        weight->next = thread->first_weight;
        thread->first_weight = weight;
    }
    weight->amount = plus(weight->amount, amount, 1);
}

static const struct bs_stack *user_stack_of(const struct bs_thread *thread, uint64_t wait)
{
    if (thread->begin.wait == wait)
        return thread->begin.user;
    return thread->scan.wait == wait ? thread->scan.user : NULL;
}

/* Books a wait under its own stack, less the part of it that an earlier cut took. */
static void book_wait(struct bs_thread *thread, struct bs_sheet *sheet, const struct bs_weight_key *key,
                      uint64_t wait, struct bs_amount whole)
{
    struct bs_amount earlier = thread->open_wait == wait ? thread->open_booked : (struct bs_amount){0};
    book(thread, sheet, key, beyond(whole, earlier), &whole);
    thread->accounts[key->account].last = key->stack;
}

/* The time that a thread was off the CPU, as far as it was seen. */
struct absence {
    uint64_t wait;
    struct bs_amount amount;
    uint64_t end;
    bool began_earlier, goes_on;
    bool open, late; /* as in bs_long_wait */
};

/* Lists the wait and the queueing after it apart. Little queueing is left out after a sleep that is long
 * itself. */
static void keep_if_long(struct bs_thread *thread, struct bs_sheet *sheet, const struct bs_weight_key *key,
                         struct absence absence)
{
    uint64_t waited = (uint64_t)absence.amount.time, queued = (uint64_t)absence.amount.queued;
    uint64_t before = thread->split_wait == absence.wait ? thread->before_split : 0;
    if (before + waited + queued < sheet->threshold)
        return;
    absence.began_earlier |= thread->split_wait == absence.wait;
    struct bs_entry entry = {
        .thread = &thread->id,
        .stack = key->stack,
        .waker = key->waker,
        .state = offcpu_state_of(key->account),
    };
    struct bs_long_wait wait = {
        .begin = absence.end - queued - waited,
        .end = absence.end - queued,
        .unfinished = absence.began_earlier || (absence.goes_on && !queued),
        .open = absence.open,
        .late = absence.late,
    };
    bs_sheet_keep_wait(sheet, &entry, wait);
    if (before + waited >= sheet->threshold && queued < sheet->threshold)
        return;
    entry.state = OFFCPU_QUEUED;
    wait.begin = wait.end;
    wait.end = absence.end;
    wait.unfinished = absence.goes_on || (absence.began_earlier && !waited);
    bs_sheet_keep_wait(sheet, &entry, wait);
}

void bs_thread_end_wait(struct bs_thread *thread, struct bs_sheet *sheet, const struct offcpu_record *record,
                        const struct bs_stack *kernel)
{
    const struct bs_stack *user = user_stack_of(thread, record->wait);
    if (!user && record->in_user_space) {
        user = sheet->marks[BS_MARK_LOST];
        sheet->stacks_missed++;
    }
    struct bs_weight_key key = {.stack = bs_sheet_join(sheet, kernel, user), .account = record->account};
    if (thread->woken_wait == record->wait)
        key.waker = thread->waker;

    struct bs_amount whole = amount_of(&record->length);
    book_wait(thread, sheet, &key, record->wait, whole);
    struct absence absence = {record->wait,
                              whole,
                              record->time,
                              .began_earlier = record->clipped,
                              .goes_on = record->goes_on,
                              .late = !thread->share};
    keep_if_long(thread, sheet, &key, absence);
    /* Long waits are all reported, so none of them stands for others. */
    if (record->odds > ODDS_ONE && length_of(whole) < (double)record->long_wait)
        add_weight(thread, sheet, key, scaled(whole, (double)record->odds / ODDS_ONE - 1));
}

void bs_thread_continue_wait(struct bs_thread *thread, const struct bs_thread *earlier,
                             const struct offcpu_record *record)
{
    /* Each change to the books adds 2 to their sequence. */
    uint64_t wait = record->wait, first_part = wait - 2;
    uint64_t before = earlier && earlier->split_wait == first_part ? earlier->before_split : 0;
    thread->split_wait = wait;
    thread->before_split = before + record->length.time + record->length.queued;
    if (!earlier)
        return;
    if (earlier->begin.wait == first_part)
        thread->begin = (struct bs_sighting){wait, earlier->begin.kernel, earlier->begin.user};
    if (earlier->scan.wait == first_part)
        thread->scan = (struct bs_sighting){wait, earlier->scan.kernel, earlier->scan.user};
    if (earlier->woken_wait == first_part) {
        thread->woken_wait = wait;
        thread->waker = earlier->waker;
    }
    thread->accounts[record->account].last = earlier->accounts[record->account].last;
}

void bs_thread_receive(struct bs_thread *thread, const struct bs_sheet *sheet, struct offcpu_books *books)
{
    free(thread->books);
    thread->books = books;
    double unbooked = 0;
    for (size_t i = 0; i < OFFCPU_ACCOUNTS; i++)
        unbooked += length_of(beyond(amount_of(&books->accounts[i].all), thread->accounts[i].booked));
    thread->share = 1;
    if (sheet->cutting && books->until > sheet->cut && unbooked > 0)
        thread->share = fmax(1 - (double)(books->until - sheet->cut) / unbooked, 0);
}

static void settle_open_wait(struct bs_thread *thread, struct bs_sheet *sheet)
{
    const struct offcpu_books *books = thread->books;
    struct bs_amount whole = amount_of(&books->open);
    if (books->account < ACCOUNT_PREEMPTED || books->account >= OFFCPU_ACCOUNTS || !books->open.count)
        return;
    struct bs_weight_key key = {.account = books->account};
    const struct bs_stack *user = user_stack_of(thread, books->sequence);
    if (length_of(whole) < (double)sheet->min_wait && !books->guessed) {
        key.stack = sheet->marks[BS_MARK_FILTERED];
        struct bs_amount earlier =
            thread->open_wait == books->sequence ? thread->open_booked : scaled(whole, 0);
        book(thread, sheet, &key, beyond(whole, earlier), &whole);
    } else if (thread->scan.wait == books->sequence) {
        key.stack = bs_sheet_join(sheet, thread->scan.kernel, user);
        book_wait(thread, sheet, &key, books->sequence, whole);
        bool clipped = books->until - books->since > books->open.time + books->open.queued;
        keep_if_long(thread, sheet, &key,
                     (struct absence){books->sequence, whole, books->until, .began_earlier = clipped,
                                      .goes_on = true, .open = true});
    } else if (!thread->accounts[key.account].last) {
        /* It began after the scan, and is spread with the waits that have no record. */
        thread->accounts[key.account].last = user;
    }
    thread->open_wait = books->sequence;
    thread->open_booked = whole;
}

/* Takes up to `length` nanoseconds out of `rest`, in its own proportions. */
static struct bs_amount take(struct bs_amount *rest, double length)
{
    struct bs_amount part = scaled(*rest, length > 0 ? fmin(length / length_of(*rest), 1) : 0);
    *rest = plus(*rest, part, -1);
    return part;
}

/* Books what was filtered or lost, and gives what is left for the samples to split. */
static struct bs_amount settle_stackless(struct bs_thread *thread, struct bs_sheet *sheet, uint32_t index)
{
    const struct offcpu_account *account = &thread->books->accounts[index];
    __auto_type own = &thread->accounts[index];
    struct bs_amount rest = beyond(amount_of(&account->all), own->booked);
    struct bs_amount brief = beyond(amount_of(&account->brief), amount_of(&own->brief));
    double lost = (double)(account->lost - own->lost);
    own->brief = account->brief;
    own->lost = account->lost;

    brief = (struct bs_amount){fmin(brief.time, rest.time), fmin(brief.queued, rest.queued),
                               fmin(brief.count, rest.count)};
    book_mark(thread, sheet, index, BS_MARK_FILTERED, brief);
    rest = plus(rest, brief, -1);
    book_mark(thread, sheet, index, BS_MARK_LOST, take(&rest, lost));
    return rest;
}

static double ratio(double part, double whole, double otherwise)
{
    return whole > 0 ? part / whole : otherwise;
}

static void spread(struct bs_thread *thread, struct bs_sheet *sheet, uint32_t account, struct bs_amount rest)
{
    struct bs_amount sum = {0};
    for (struct bs_weight *weight = thread->first_weight; weight; weight = weight->next)
        sum = plus(sum, weight->amount, weight->key.account == account);
    for (struct bs_weight *weight = thread->first_weight; weight; weight = weight->next) {
        if (weight->key.account != account)
            continue;
        double by_count = weight->amount.count / sum.count;
        struct bs_amount part = {rest.time * ratio(weight->amount.time, sum.time, by_count),
                                 rest.queued * ratio(weight->amount.queued, sum.queued, by_count),
                                 rest.count * by_count};
        book(thread, sheet, &weight->key, part, NULL);
    }
    if (sum.count > 0)
        return;
    const struct bs_stack *last = thread->accounts[account].last;
    if (last)
        book(thread, sheet, &(struct bs_weight_key){.stack = last, .account = account}, rest, NULL);
    else
        book_mark(thread, sheet, account, account == ACCOUNT_STARTING ? BS_MARK_STARTING : BS_MARK_UNSAMPLED,
                  rest);
}

void bs_thread_settle(struct bs_thread *thread, struct bs_sheet *sheet)
{
    thread->id = thread->books->thread;
    settle_open_wait(thread, sheet);
    for (uint32_t account = 0; account < OFFCPU_ACCOUNTS; account++)
        spread(thread, sheet, account, settle_stackless(thread, sheet, account));
    sheet->room += thread->weights.bytes;
    forget_weights(thread);
    thread->settled_wait = thread->books->sequence;
    free(thread->books);
    thread->books = NULL;
    thread->share = !sheet->cutting;
}

void bs_thread_sum(const struct bs_thread *thread, double totals[OFFCPU_STATES])
{
    for (uint32_t account = 0; account < OFFCPU_ACCOUNTS; account++) {
        totals[offcpu_state_of(account)] += thread->accounts[account].booked.time;
        totals[OFFCPU_QUEUED] += thread->accounts[account].booked.queued;
    }
}

void bs_thread_move(struct bs_thread *thread, struct bs_sheet *sheet)
{
    bs_sheet_move_stack(sheet, &thread->begin.user);
    bs_sheet_move_stack(sheet, &thread->scan.user);
    bs_sheet_move_stack(sheet, &thread->scan.kernel);
    bs_sheet_move_stack(sheet, &thread->waker.stack);
    thread->waker.comm = bs_stack_table_intern_string(sheet->table, thread->waker.comm);
    for (size_t account = 0; account < OFFCPU_ACCOUNTS; account++)
        bs_sheet_move_stack(sheet, &thread->accounts[account].last);
    for (struct bs_weight *weight = thread->first_weight; weight; weight = weight->next) {
        bs_sheet_move_stack(sheet, &weight->key.stack);
        bs_sheet_move_stack(sheet, &weight->key.waker.stack);
        weight->key.waker.comm = bs_stack_table_intern_string(sheet->table, weight->key.waker.comm);
    }
}
