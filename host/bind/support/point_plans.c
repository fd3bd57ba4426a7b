#include "bind/support/point_plans.h"

#include <string.h>
#include <sys/param.h>

#include "bind/support/target_options.h"
#include "core/points/trials.h"

enum {
    MAX_SITES = 1 << 18,
    MAX_RING_BYTES = 1 << 30,
    MOST_WAKEUP_BYTES = 128 << 10,
};

/* Pushes the list in a field of the table on top, and returns its length. */
static size_t push_list(lua_State *L, const char *key, size_t maximum)
{
    luaL_checktype(L, -1, LUA_TTABLE);
    lua_pushstring(L, key);
    lua_rawget(L, -2);
    return bind_length(L, lua_gettop(L), maximum);
}

/* Pushes an item of the list on top, counting from 0, and returns its index. */
static int push_item(lua_State *L, size_t position)
{
    lua_rawgeti(L, -1, (int)position + 1);
    return lua_gettop(L);
}

static uint64_t word_of(lua_State *L, int index)
{
    return (uint64_t)bind_integer_field(L, index, "high", 0, UINT32_MAX) << 32 |
           bind_integer_field(L, index, "low", 0, UINT32_MAX);
}

/* Lua counts steps and texts from 1, and has nil for none. */
static uint8_t position_field(lua_State *L, int index, const char *key, size_t count)
{
    int64_t position = bind_integer_field(L, index, key, 0, (int64_t)count);
    return position ? position - 1 : POINT_NONE;
}

static struct point_step read_step(lua_State *L, int index, size_t earlier, size_t text_count)
{
    struct point_step step = {
        .op = bind_integer_field(L, index, "op", 0, POINT_OPS - 1),
        .a = position_field(L, index, "a", earlier),
        .b = position_field(L, index, "b", earlier),
        .text = position_field(L, index, "text", text_count),
        .at_end = bind_boolean_field(L, index, "at_end"),
        .can_retry = bind_boolean_field(L, index, "can_retry"),
        .constant = word_of(L, index),
    };
    const char *literal = bind_string_field(L, index, "literal");
    if (literal) {
        struct point_text text = {0};
        memcpy(text.words, literal, strnlen(literal, sizeof(text) - 1));
        step.constant = point_text_hash(&text);
    }
    return step;
}

static void read_settings(lua_State *L, int index, struct point_settings *settings)
{
    settings->event_count = bind_integer_field(L, index, "event_count", 0, POINT_MAX_EVENTS);
    settings->text_count = bind_integer_field(L, index, "text_count", 0, POINT_MAX_TEXTS);
    settings->has_histograms = bind_boolean_field(L, index, "has_histograms");
    settings->measures_host = bind_boolean_field(L, index, "measures_host");
    settings->trial_syscall = bs_trial_syscall();

    lua_pushvalue(L, index);
    settings->step_count = push_list(L, "steps", POINT_MAX_STEPS);
    for (size_t i = 0; i < settings->step_count; i++) {
        settings->steps[i] = read_step(L, push_item(L, i), i, settings->text_count);
        lua_pop(L, 1);
    }
    settings->where = position_field(L, index, "where", settings->step_count);
    settings->value = position_field(L, index, "value", settings->step_count);

    size_t count;
    const int64_t *keys = bind_integers_field(L, index, "keys", 1, settings->step_count, &count);
    luaL_argcheck(L, count <= POINT_MAX_KEYS, index, "too many keys");
    for (settings->key_count = 0; settings->key_count < count; settings->key_count++)
        settings->keys[settings->key_count] = keys[settings->key_count] - 1;

    const int64_t *cpus = bind_integers_field(L, index, "cpus", 0, POINT_MAX_CPUS - 1, &count);
    settings->some_cpus = count > 0;
    for (size_t i = 0; i < count; i++)
        settings->cpus[cpus[i] / 64] |= 1ULL << cpus[i] % 64;
}

static void read_stream(lua_State *L, int index, struct point_settings *settings)
{
    struct point_stream_settings *stream = &settings->stream;
    stream->ring_bytes = bind_integer_field(L, index, "ring_bytes", 0, MAX_RING_BYTES);
    stream->wakeup_bytes = MIN(stream->ring_bytes / 8, MOST_WAKEUP_BYTES);
    stream->has_stacks = stream->ring_bytes && bind_boolean_field(L, index, "has_stacks");
    if (!stream->ring_bytes)
        return;
    size_t count;
    const int64_t *fields = bind_integers_field(L, index, "fields", 1, settings->step_count, &count);
    luaL_argcheck(L, count <= POINT_MAX_FIELDS, index, "too many fields");
    for (stream->field_count = 0; stream->field_count < count; stream->field_count++)
        stream->fields[stream->field_count] = fields[stream->field_count] - 1;
    lua_pop(L, 2);
}

static struct point_argument read_argument(lua_State *L, int index)
{
    return (struct point_argument){
        .from = bind_integer_field(L, index, "from", 0, POINT_SOURCES - 1),
        .size = bind_integer_field(L, index, "size", 0, sizeof(uint64_t)),
        .scale = bind_integer_field(L, index, "scale", 0, UINT8_MAX),
        .is_signed = bind_boolean_field(L, index, "signed"),
        .offset = bind_integer_field(L, index, "offset", 0, UINT16_MAX),
        .index = bind_integer_field(L, index, "index", 0, UINT16_MAX),
        .value = word_of(L, index),
    };
}

/* From the table on top. */
static void read_site(lua_State *L, struct bs_point_plan *plan, struct point_site *site, uint32_t number)
{
    int index = lua_gettop(L);
    site->point = bind_integer_field(L, index, "point", 1, plan->point_count + 1) - 1;
    site->is_trial = site->point == plan->point_count;
    site->pairing = bind_integer_field(L, index, "pairing", 0, POINT_PAIRINGS - 1);
    site->class = bind_integer_field(L, index, "class", 0, POINT_MAX_CLASSES - 1);
    site->is_end = bind_boolean_field(L, index, "is_end");
    site->is_whole = bind_boolean_field(L, index, "is_whole");
    site->repeats = bind_boolean_field(L, index, "repeats");
    site->is_eager = bind_boolean_field(L, index, "is_eager");
    site->is_about_others = bind_boolean_field(L, index, "is_about_others");
    site->renews_stack = bind_boolean_field(L, index, "renews_stack");
    site->stack_offset = (int32_t)bind_integer_field(L, index, "stack_offset", INT32_MIN, INT32_MAX);

    enum bs_hook hook = bind_integer_field(L, index, "hook", 0, BS_HOOKS - 1);
    plan->hooks[hook] = true;
    site->is_in_kernel = hook >= BS_HOOK_KPROBE && hook <= BS_HOOK_TRACEPOINT;
    if (hook == BS_HOOK_FENTRY || hook == BS_HOOK_FEXIT)
        plan->fentry_function = bind_string_field(L, index, "name");
    if (hook == BS_HOOK_SYSCALL_ENTER || hook == BS_HOOK_SYSCALL_EXIT) {
        bool is_exit = hook == BS_HOOK_SYSCALL_EXIT;
        plan->syscalls_use_perf = bind_integer_field(L, index, "id", 0, UINT32_MAX) != 0;
        int64_t syscall = bind_integer_field(L, index, "number", 0, POINT_SYSCALLS - 1);
        if (site->is_trial)
            plan->settings.trial_sites[is_exit] = number;
        else
            plan->settings.syscall_sites[is_exit][syscall] = number;
    }
    size_t count = push_list(L, "arguments", POINT_MAX_ARGUMENTS);
    for (size_t i = 0; i < count; i++) {
        site->arguments[i] = read_argument(L, push_item(L, i));
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

static void read_spans(lua_State *L, int index, struct bs_point_plan *plan)
{
    plan->settings.spans = (struct point_span_settings){
        .are_recorded = bind_boolean_field(L, index, "records_spans"),
        .nest = bind_boolean_field(L, index, "spans_nest"),
        .slower = bind_integer_field(L, index, "slower", 0, BIND_MAX_INTEGER),
    };
    plan->span_maps = (struct bs_span_maps){
        .threads = (int)bind_integer_field(L, index, "thread_map", 0, INT32_MAX),
        .ring = (int)bind_integer_field(L, index, "ring_map", 0, INT32_MAX),
        .sums = (int)bind_integer_field(L, index, "sum_map", 0, INT32_MAX),
    };
}

const struct bs_point_plan *bind_point_plan(lua_State *L, int index)
{
    struct bs_point_plan *plan = bind_scratch(L, 1, sizeof(*plan));
    plan->point_count = bind_integer_field(L, index, "point_count", 1, MAX_SITES);
    plan->cpu_count = bind_integer_field(L, index, "cpu_count", 1, POINT_MAX_CPUS);
    plan->held = (pid_t)bind_integer_field(L, index, "held", 0, INT32_MAX);
    read_spans(L, index, plan);
    plan->targets = bind_target_set(L, index);
    read_settings(L, index, &plan->settings);
    read_stream(L, index, &plan->settings);

    size_t count;
    const int64_t *hooks = bind_integers_field(L, index, "hooks", 0, BS_HOOKS - 1, &count);
    for (size_t i = 0; i < count; i++)
        plan->hooks[hooks[i]] = true;

    lua_pushvalue(L, index);
    plan->site_count = push_list(L, "sites", MAX_SITES) + 1;
    struct point_site *sites = bind_scratch(L, plan->site_count, sizeof(*sites));
    lua_insert(L, -2);
    for (uint32_t number = 1; number < plan->site_count; number++) {
        push_item(L, number - 1);
        read_site(L, plan, &sites[number], number);
        lua_pop(L, 1);
    }
    plan->sites = sites;
    return plan;
}

const struct bs_point_place *bind_point_places(lua_State *L, int index, size_t *count)
{
    *count = bind_length(L, index, MAX_SITES);
    struct bs_point_place *places = bind_scratch(L, *count, sizeof(*places));
    lua_pushvalue(L, index);
    for (size_t i = 0; i < *count; i++) {
        int item = push_item(L, i);
        places[i] = (struct bs_point_place){
            .hook = bind_integer_field(L, item, "hook", 0, BS_HOOKS - 1),
            .site = bind_integer_field(L, item, "site", 0, MAX_SITES),
            .title = bind_string_field(L, item, "title"),
            .name = bind_string_field(L, item, "name"),
            .offset = bind_integer_field(L, item, "offset", 0, BIND_MAX_INTEGER),
            .semaphore = bind_integer_field(L, item, "semaphore", 0, UINT32_MAX),
            .id = bind_integer_field(L, item, "id", 0, UINT32_MAX),
        };
        luaL_argcheck(L, places[i].title && places[i].name, index, "a place needs a title and a name");
        lua_pop(L, 1);
    }
    return places;
}
