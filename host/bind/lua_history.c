/* Lets Lua read a recording's timeline: for its critical path, as slices, and as trace events. */
#include <stdlib.h>

#include "bind/support/bytes.h"
#include "bind/support/sample_tables.h"
#include "bind/support/samples.h"
#include "core/formats/trace_events.h"
#include "core/timeline/path_profile.h"
#include "core/timeline/slices.h"

#define LATEST_TIME ((int64_t)1 << 62)
#define MOST_SLICES (1 << 20)

struct history_reader {
    struct bs_history history;
    struct bs_sample_table *samples; /* NULL until it is finished */
    struct bs_sample_index index;
    struct bs_trace_writer trace;
};

static const struct bind_type history_type;

/* Call it after anything that allocates, since a finalizer could close the handle. */
static struct history_reader *reader_of(lua_State *L, bool is_finished)
{
    struct history_reader *reader = bind_handle(L, 1, &history_type);
    luaL_argcheck(L, !reader->samples != is_finished, 1, is_finished ? "not finished" : "already finished");
    return reader;
}

static int new_history(lua_State *L)
{
    bind_new_block(L, &history_type, sizeof(struct history_reader));
    return 1;
}

static int add(lua_State *L)
{
    size_t size;
    const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 2, &size);
    struct bs_error error;
    struct bs_history *history = &reader_of(L, false)->history;
    if (bs_history_add(history, (struct bs_wire){bytes, bytes + size}, &error) < 0) {
        bind_close(L, 1, &history_type);
        bind_raise(L, &error);
    }
    return 0;
}

static int finish(lua_State *L)
{
    struct bs_sample_table *samples = bind_sample_table(L, 2);
    luaL_argcheck(L, samples->is_summed, 2, "expected a finished table");
    struct history_reader *reader = reader_of(L, false);
    struct bs_error error;
    reader->samples = bs_sample_table_share(samples);
    bs_history_finish(&reader->history);
    bind_check(L, bs_sample_index_build(&reader->index, &reader->history, samples, &error), &error);
    return 0;
}

static uint64_t time_field(lua_State *L, const char *key)
{
    return bind_integer_field(L, 2, key, 0, LATEST_TIME);
}

static uint32_t id_field(lua_State *L, const char *key)
{
    return bind_integer_field(L, 2, key, 0, UINT32_MAX);
}

static int bounds(lua_State *L)
{
    uint32_t pid = id_field(L, "pid"), tid = id_field(L, "tid");
    uint64_t from = time_field(L, "from"), to = time_field(L, "to");
    struct bs_path_bounds found = bs_path_bounds_of(&reader_of(L, true)->history, pid, tid, from, to);
    if (!found.tid)
        return 0;
    lua_newtable(L);
    bind_set_number(L, "pid", found.pid);
    bind_set_number(L, "tid", found.tid);
    bind_set_number(L, "from", (double)found.begin);
    bind_set_number(L, "to", (double)found.end);
    return 1;
}

static void release_path(void *path)
{
    bs_path_profile_free(path);
    free(path);
}

static void set_waits(lua_State *L, const struct bs_path_profile *path)
{
    lua_newtable(L);
    for (size_t i = 0; i < path->waits.count; i++) {
        const struct bs_path_wait *wait = &path->waits.items[i];
        bind_push_table_sample(L, path->table, &BS_TABLE_SAMPLES(path->table)[wait->sample], 0);
        bind_set_number(L, "time", (double)wait->begin);
        bind_set_number(L, "total", (double)(wait->end - wait->begin));
        bind_set_boolean(L, "unfinished", wait->unfinished);
        bind_append(L);
    }
    lua_setfield(L, -2, "waits");
}

static int critical_path(lua_State *L)
{
    static const struct bind_type path_type = {"bpfscript.path", release_path, NULL};
    struct bs_path_bounds within = {id_field(L, "tid"), time_field(L, "from"), time_field(L, "to"),
                                    id_field(L, "pid")};
    uint32_t span = id_field(L, "span");
    struct bs_path_profile *path = bind_new_block(L, &path_type, sizeof(*path));
    int handle = lua_gettop(L);
    struct bs_error error;
    bind_check(L, bs_path_profile_build(path, &reader_of(L, true)->index, within, span, &error), &error);

    lua_newtable(L);
    set_waits(L, path);
    bs_sample_table_finish(path->table);
    bind_push_sample_table(L, path->table);
    lua_setfield(L, -2, "samples");
    lua_newtable(L);
    for (size_t i = 0; i < path->timeline.count; i++) {
        lua_pushlstring(L, path->timeline.items[i].items, path->timeline.items[i].count);
        bind_append(L);
    }
    lua_setfield(L, -2, "timeline");
    bind_set_number(L, "unrecorded", (double)path->unrecorded);
    bind_set_number(L, "unseen", (double)path->unseen);
    bind_set_number(L, "waker_unknown", (double)path->waker_unknown);
    bind_set_number(L, "waker_outside", (double)path->waker_outside);
    bind_close(L, handle, &path_type);
    return 1;
}

static int trace_events(lua_State *L)
{
    uint64_t from = time_field(L, "from"), to = time_field(L, "to");
    bs_bytes *bytes = bind_new_bytes(L);
    struct history_reader *reader = reader_of(L, true);
    reader->trace.index = &reader->index;
    reader->trace.from = from;
    reader->trace.until = to;
    struct bs_error error;
    bind_check(L, bs_trace_events_write(&reader->trace, bytes, &error), &error);
    return bind_return_bytes(L, 0, &error);
}

static void set_thread(lua_State *L, const char *key, const struct timeline_waker *thread)
{
    lua_newtable(L);
    bind_set_number(L, "pid", thread->pid == TIMELINE_KERNEL_PID ? thread->tid : thread->pid);
    bind_set_number(L, "tid", thread->tid);
    bind_set_string(L, "comm", *thread->comm ? thread->comm : NULL);
    lua_setfield(L, -2, key);
}

static void append_slice(lua_State *L, const struct bs_slice *slice, uint64_t origin)
{
    lua_newtable(L);
    bind_set_number(L, "from", (double)(slice->begin - origin));
    bind_set_number(L, "to", (double)(slice->end - origin));
    bind_set_number(L, "running", (double)slice->running);
    bind_set_number(L, "runnable", (double)slice->runnable);
    bind_set_number(L, "blocked", (double)slice->blocked);
    bind_set_number(L, "parts", (double)slice->parts);
    set_thread(L, "thread", &slice->thread);
    if (slice->waker.tid)
        set_thread(L, "waker", &slice->waker);
    if (slice->ending == ENDING_TIMER || slice->ending == ENDING_INTERRUPT)
        bind_set_string(L, "ending", slice->ending == ENDING_TIMER ? "timer" : "interrupt");
    bind_set_string(L, "cause", *slice->cause ? slice->cause : NULL);
    bind_append(L);
}

static int threads(lua_State *L)
{
    struct bs_time_range range = {time_field(L, "from"), time_field(L, "to")};
    lua_newtable(L);
    for (uint32_t id = 1; id <= reader_of(L, true)->history.threads.count; id++) {
        struct bs_slice whole = bs_slice_of_thread(&reader_of(L, true)->index, id, range);
        if (whole.parts)
            append_slice(L, &whole, range.from);
    }
    return 1;
}

static int slices(lua_State *L)
{
    struct bs_time_range range = {time_field(L, "from"), time_field(L, "to")};
    uint32_t tid = id_field(L, "tid");
    size_t most = bind_integer(L, 3, BS_FEWEST_SLICES, MOST_SLICES);
    struct bs_slice *found = bind_scratch(L, most, sizeof(*found));
    struct history_reader *reader = reader_of(L, true);
    uint32_t id = bs_history_thread(&reader->history, tid);
    size_t count = id ? bs_slices_of_thread(&reader->index, id, range, found, most) : 0;
    lua_newtable(L);
    for (size_t i = 0; i < count; i++)
        append_slice(L, &found[i], range.from);
    return 1;
}

static void release_history(void *resource)
{
    struct history_reader *reader = resource;
    bs_sample_index_free(&reader->index);
    bs_sample_table_release(reader->samples);
    bs_history_free(&reader->history);
    free(reader);
}

static const luaL_Reg methods[] = {
    {"add", add},
    {"finish", finish},
    {"bounds", bounds},
    {"critical_path", critical_path},
    {"threads", threads},
    {"slices", slices},
    {"trace_events", trace_events},
    {0},
};
static const struct bind_type history_type = {"bpfscript.history", release_history, methods};

BIND_MODULE(history)
{
    static const luaL_Reg functions[] = {{"new", new_history}, {0}};
    return bind_functions(L, functions);
}
