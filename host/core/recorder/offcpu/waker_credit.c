#include "core/recorder/offcpu/waker_credit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/recorder/spans/span_recorder.h"

enum {
    /* A thread that runs for more than this part of a timeout before it waits again has done some work. */
    RESTART_PART = 16,
    CHAIN_ROWS = 4,
    /* Each new cause makes new rows in the table. */
    MAX_WOKEN_CAUSES = 20000,
    LONGEST_CAUSE = 512,
};

struct bs_wait_chain {
    uint32_t stack, tid;
    uint64_t began;
    uint64_t wait;       /* the latest */
    uint64_t restart_by; /* if that has timed out, the next must begin by then; or 0 */
    bool is_listed;      /* some wait of it that has ended is among the long waits */
    size_t count;
    struct bs_row_part rows[CHAIN_ROWS];
};

struct credit {
    struct bs_wall_profile *profile;
    const struct bs_wait_chain *chain;
    const struct bs_waker *waker;
};

static const char *text_of(const struct bs_wall_profile *profile, uint32_t string)
{
    return string ? bs_sample_table_string(profile->table->samples, string, NULL) : "";
}

/* Whoever ends such a wait is not what it was for. */
static bool waits_for_nobody(const char *cause)
{
    return !strcmp(cause, "timer") || !strcmp(cause, "idle") || !strcmp(cause, "stopped") ||
           !strcmp(cause, "frozen");
}

/* Who waits for a monitor or the GIL is woken by the thread that has it. */
static const char *relation_to_waker(const char *cause)
{
    return strncmp(cause, "monitor", strlen("monitor")) == 0 || !strcmp(cause, "GIL") ? "held" : "woken";
}

static struct bs_cause woken_by(struct bs_wall_profile *profile, struct bs_cause cause,
                                const struct bs_waker *waker)
{
    if (!cause.text || cause.holder_pid || !waker->tid || waits_for_nobody(text_of(profile, cause.text)))
        return cause;
    char text[LONGEST_CAUSE];
    snprintf(text, sizeof(text), "%s, %s by %s/%u", text_of(profile, cause.text),
             relation_to_waker(text_of(profile, cause.text)), text_of(profile, waker->comm), waker->tid);
    uint32_t *used = profile->woken_causes < MAX_WOKEN_CAUSES ? &profile->woken_causes : NULL;
    bs_cause_replace_controls(text);
    uint32_t id = bs_cause_text_counted(profile->table->samples, text, strlen(text), used);
    return id ? (struct bs_cause){id, waker->pid, waker->tid} : cause;
}

void bs_waker_credit_wait(struct bs_wall_profile *profile, struct bs_wall_entry *entry,
                          const struct bs_wakeup *wakeup)
{
    if (profile->has_wakers)
        entry->waker = wakeup->waker;
    if (wakeup->source == BS_WOKEN_BY_THREAD && entry->state == OFFCPU_SLEEPING)
        entry->causes.blocked = woken_by(profile, entry->causes.blocked, &wakeup->waker);
}

/* Changes only the key of blocked time at the chain's place that no thread has the credit for. */
static void credit_key(void *context, struct bs_row_key *key)
{
    const struct credit *credit = context;
    struct bs_table_labels *labels = &key->labels;
    if (key->stack != credit->chain->stack || labels->tid != credit->chain->tid || labels->waker_tid ||
        labels->state < bs_state_label(OFFCPU_SLEEPING))
        return;
    if (credit->profile->has_wakers) {
        key->waker_stack = credit->waker->stack;
        labels->waker_comm = credit->waker->comm;
        labels->waker_pid = credit->waker->pid;
        labels->waker_tid = credit->waker->tid;
        labels->flags |= BS_HAS_WAKER;
    }
    if (labels->state != bs_state_label(OFFCPU_SLEEPING))
        return;
    struct bs_cause cause = {labels->cause, labels->holder_pid, labels->holder_tid};
    cause = woken_by(credit->profile, cause, credit->waker);
    labels->cause = cause.text;
    labels->holder_pid = cause.holder_pid;
    labels->holder_tid = cause.holder_tid;
}

static void credit_chain(struct credit *credit, uint64_t span)
{
    struct bs_wall_profile *profile = credit->profile;
    const struct bs_wait_chain *chain = credit->chain;
    for (size_t i = 0; i < chain->count; i++) {
        struct bs_row_part row = chain->rows[i];
        struct bs_row_key key = row.key;
        credit_key(credit, &key);
        /* The timeline refers to the old row for its stack, so that must not become empty. */
        row.whole.total -= profile->timeline != NULL;
        row.interval.total -= profile->timeline && row.interval.total > 0;
        bs_stack_table_move(profile->table, &row, &key);
    }
    for (size_t i = profile->waits.count; chain->is_listed && i-- > 0;)
        if (profile->waits.items[i].begin >= chain->began)
            credit_key(credit, &profile->waits.items[i].key);
    if (profile->spans && span)
        bs_span_recorder_change_keys(profile->spans, chain->tid, span, credit_key, credit);
}

static void add_row(struct bs_wait_chain *chain, struct bs_wall_profile *profile,
                    const struct bs_wall_entry *entry)
{
    if (!bs_wall_profile_keeps_all(profile))
        return;
    struct bs_row_key key = bs_wall_profile_key(profile, entry);
    key.labels.span = profile->spans ? BS_ALL_TIME : 0;
    size_t at = 0;
    while (at < chain->count && memcmp(&chain->rows[at].key, &key, sizeof(key)) != 0)
        at++;
    if (at == CHAIN_ROWS)
        return;
    if (at == chain->count)
        chain->rows[chain->count++] = (struct bs_row_part){.key = key};
    bs_row_part_add(&chain->rows[at], profile->table,
                    &(struct bs_table_sums){round(entry->total), entry->count, round(entry->longest)});
}

static bool continues(const struct bs_wait_chain *chain, const struct bs_wait_part *part)
{
    return part->entry.stack == chain->stack &&
           (part->wait == chain->wait || part->begin <= chain->restart_by);
}

void bs_waker_credit_chain(struct bs_wait_chain **place, struct bs_wall_profile *profile,
                           const struct bs_wait_part *part, const struct bs_wakeup *wakeup)
{
    const struct bs_wall_entry *entry = &part->entry;
    struct bs_wait_chain *chain = *place;
    if (entry->state < OFFCPU_SLEEPING) {
        if (chain && chain->restart_by && !part->goes_on)
            chain->restart_by += part->end - part->begin;
        return;
    }
    enum bs_wake_source source =
        wakeup->wait == part->wait && !part->goes_on ? wakeup->source : BS_WOKEN_BY_UNKNOWN;
    bool is_continued = chain && continues(chain, part);
    if (is_continued && source == BS_WOKEN_BY_THREAD)
        credit_chain(&(struct credit){profile, chain, &wakeup->waker}, part->span);
    bool may_restart =
        source == BS_WOKEN_BY_TIMER && !waits_for_nobody(text_of(profile, entry->causes.blocked.text));
    if (!(part->goes_on || may_restart) || !(profile->has_causes || profile->has_wakers)) {
        free(chain);
        *place = NULL;
        return;
    }
    if (!chain && !(chain = *place = malloc(sizeof(*chain))))
        return;
    if (!is_continued)
        *chain =
            (struct bs_wait_chain){.stack = entry->stack, .tid = entry->thread->tid, .began = part->begin};
    chain->wait = part->wait;
    chain->is_listed |= may_restart && part->end - part->begin >= profile->threshold;
    chain->restart_by = may_restart ? part->end + (part->end - part->begin) / RESTART_PART : 0;
    add_row(chain, profile, entry);
}
