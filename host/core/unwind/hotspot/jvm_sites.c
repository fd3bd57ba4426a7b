#include "core/unwind/hotspot/jvm_sites.h"

#include <string.h>
#include <sys/param.h>

#include "core/unwind/live_stack.h"

enum {
    MAX_BYTES = 16 << 20
};

struct site_search {
    struct bs_jvm_sites *sites;
    const struct bs_jvm_cycles *cycles;
    struct bs_walk *walk;
    const struct bs_jvm_place *place;
    struct bs_jvm_site *site;
};

static size_t site_size(size_t frames)
{
    return sizeof(struct bs_jvm_site) + frames * sizeof(struct bs_jvm_site_frame);
}

static void drop_site(struct site_search *search)
{
    if (search->site)
        bs_hash_table_remove(&search->sites->sites, search->site, site_size(search->site->count));
    search->site = NULL;
}

static const char *intern(struct bs_jvm_sites *sites, const char *text)
{
    return text[0] ? bs_hash_table_add(&sites->texts, text, strlen(text) + 1, 0, SIZE_MAX) : NULL;
}

static struct bs_jvm_owner *note_owner(struct site_search *search, const struct bs_jvm_code *code)
{
    struct bs_jvm_sighting now = {search->cycles->read_at, search->cycles->finished};
    struct bs_jvm_owner *owner = bs_hash_table_add(&search->sites->owners, &code->owner, sizeof(code->owner),
                                                   sizeof(*owner) - sizeof(code->owner), SIZE_MAX);
    if (!owner)
        return NULL;
    /*
     * No two compilations have one id. But a method can make way for another and come back. That takes two
     * cycles from when it last ran, and just one from when it was read, since freed memory keeps its bytes.
     */
    bool may_be_back = search->place->kind == JVM_AT_BYTECODE && now.finished != owner->first.finished &&
                       now.finished > owner->lasts_through + 1;
    if (!owner->first.time || owner->identity != code->identity || may_be_back)
        *owner = (struct bs_jvm_owner){code->owner, code->identity, now, -1};
    return owner;
}

static void add_site(struct site_search *search, const struct bs_jvm_code *code)
{
    const struct bs_jvm_place *place = search->place;
    struct bs_jvm_site *site = search->site = bs_hash_table_add(
        &search->sites->sites, place, sizeof(*place), site_size(code->count) - sizeof(*place), SIZE_MAX);
    if (!site)
        return;
    site->shape = code->shape;
    site->identity = code->identity;
    site->count = code->count;
    site->serial = search->walk->spaces->last_serial + 1;
    search->walk->spaces->last_serial += code->count;
    for (size_t i = 0; i < code->count; i++) {
        const struct bs_jvm_scope *scope = &code->scopes[i];
        site->frames[i] = (struct bs_jvm_site_frame){intern(search->sites, scope->name),
                                                     intern(search->sites, scope->file), scope->line};
    }
}

static void take_code(void *context, const struct bs_jvm_code *code)
{
    struct site_search *search = context;
    const struct bs_jvm_site *old = search->site;
    struct bs_jvm_owner *owner = note_owner(search, code);
    if (!old || old->owner != owner || old->identity != code->identity ||
        old->frames[0].line != code->scopes[0].line) {
        drop_site(search);
        if (owner)
            add_site(search, code);
    }
    if (search->site && owner) {
        search->site->owner = owner;
        search->site->first = owner->first;
        search->site->read_at = search->cycles->read_at;
        search->site->lasts_through = -1;
    }
}

/* Whether it was still there when the stack was taken, or later. */
static bool is_current(const struct bs_jvm_site *site, const struct bs_jvm_cycles *cycles, uint64_t time)
{
    return site->read_at >= time ||
           (cycles->finished <= site->lasts_through && bs_jvm_cycles_cover(cycles, time));
}

struct bs_jvm_site *bs_jvm_sites_find(struct bs_jvm_sites *sites, struct bs_jvm *jvm, struct bs_walk *walk,
                                      struct bs_jvm_place place)
{
    struct site_search search = {sites, &jvm->cycles, walk, &place,
                                 bs_hash_table_find(&sites->sites, &place, sizeof(place))};
    /* A recursive method's frame still points to its site when that is asked for again, as its caller. */
    bool is_settled = search.site && (search.site->stack == sites->stacks ||
                                      is_current(search.site, &jvm->cycles, walk->stack->time));
    if (!is_settled && bs_jvm_ask_code(jvm, walk, &place, take_code, &search) == JVM_NOT_FOUND)
        drop_site(&search);
    if (search.site)
        search.site->stack = sites->stacks;
    return search.site;
}

bool bs_jvm_site_is_sure(struct bs_jvm_site *site, const struct bs_jvm *jvm, struct bs_walk *walk)
{
    uint64_t time = walk->stack->time;
    if (!is_current(site, &jvm->cycles, time))
        return false;
    int64_t started = bs_jvm_cycles_started(&jvm->cycles, time);
    /* Nothing that is on a thread's stack is freed while the thread sleeps. */
    if (time < site->first.time && started < site->first.finished &&
        !bs_live_stack_still_sleeps(walk->memory))
        return false;
    site->lasts_through = MAX(started, site->lasts_through);
    if (site->first.time == site->owner->first.time)
        site->owner->lasts_through = MAX(started, site->owner->lasts_through);
    return true;
}

void bs_jvm_sites_begin_stack(struct bs_jvm_sites *sites)
{
    sites->stacks++;
    if (sites->sites.bytes + sites->owners.bytes + sites->texts.bytes > MAX_BYTES)
        bs_jvm_sites_free(sites);
}

void bs_jvm_sites_free(struct bs_jvm_sites *sites)
{
    bs_hash_table_free(&sites->sites);
    bs_hash_table_free(&sites->owners);
    bs_hash_table_free(&sites->texts);
    *sites = (struct bs_jvm_sites){0};
}
