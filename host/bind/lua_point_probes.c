/* Gives Lua the programs on probe points, their links and their sums. */
#include <stdlib.h>
#include <string.h>

#include "bind/support/event_tables.h"
#include "bind/support/point_plans.h"
#include "bind/support/target_options.h"
#include "core/bpf/cell_reader.h"
#include "core/points/point_programs.h"
#include "core/points/trials.h"
#include "core/system/clock.h"

struct shape {
    int cpu_count, event_count, key_count, text_count;
};

struct probes {
    struct bs_point_programs *programs;
    bs_point_links links;
    struct bs_cell_reader *cells, *buckets;
    struct shape shape;
};

static const struct bind_type probes_type;

static struct probes *probes_of(lua_State *L)
{
    return bind_handle(L, 1, &probes_type);
}

static bool is_other_cell(const void *key)
{
    return ((const struct point_cell_key *)key)->unknown == POINT_OTHER;
}

/* A bucket's one counter is read as its `runs`. */
static struct bs_cell_reader *open_reader(const struct bs_point_programs *programs,
                                          enum bs_point_map_name name, struct bs_error *error)
{
    struct bs_point_map map = bs_point_programs_map(programs, name);
    uint32_t counter_bytes = name == BS_POINT_CELLS ? sizeof(struct point_sums) : map.value_bytes;
    return bs_cell_reader_open((struct bs_cell_map){map.fd, map.key_bytes, map.value_bytes, map.capacity,
                                                    counter_bytes, is_other_cell},
                               error);
}

static int open_probes(lua_State *L)
{
    struct bs_error error;
    const struct bs_point_plan *plan = bind_point_plan(L, 1);
    struct probes *probes = bind_new_block(L, &probes_type, sizeof(*probes));
    const struct point_settings *settings = &plan->settings;
    probes->shape = (struct shape){(int)plan->cpu_count, settings->event_count, settings->key_count,
                                   settings->text_count};
    probes->programs = bs_point_programs_open(plan, &error);
    if (probes->programs)
        probes->cells = open_reader(probes->programs, BS_POINT_CELLS, &error);
    if (probes->cells)
        probes->buckets = open_reader(probes->programs, BS_POINT_BUCKETS, &error);
    if (probes->buckets)
        return 1;
    bind_close(L, lua_gettop(L), &probes_type);
    bind_raise(L, &error);
}

static int event_table(lua_State *L)
{
    const struct probes *probes = probes_of(L);
    return bind_push_event_table(L, bs_point_programs_map(probes->programs, BS_POINT_EVENTS).fd,
                                 probes->shape.cpu_count);
}

static int attach(lua_State *L)
{
    struct bs_error error;
    size_t count;
    int group = (int)bind_integer(L, 3, INT32_MIN, INT32_MAX);
    pid_t pid = (pid_t)bind_integer(L, 4, 0, INT32_MAX);
    const struct bs_point_place *places = bind_point_places(L, 2, &count);
    struct probes *probes = probes_of(L);
    bind_check(L, bs_point_links_attach(&probes->links, probes->programs, places, count, pid, group, &error),
               &error);
    return 0;
}

static int detach(lua_State *L)
{
    size_t count = 0;
    const int64_t *groups =
        lua_isnoneornil(L, 2) ? NULL : bind_integers_field(L, 2, "groups", INT32_MIN, INT32_MAX, &count);
    bs_point_links_detach(&probes_of(L)->links, groups, count);
    return 0;
}

static int activate(lua_State *L)
{
    bs_point_programs_state(probes_of(L)->programs)->is_active = lua_toboolean(L, 2);
    return 0;
}

static int drop_calls(lua_State *L)
{
    lua_pushnumber(L, bs_point_programs_drop_calls(probes_of(L)->programs));
    return 1;
}

static int flush(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_point_programs_flush(probes_of(L)->programs, &error), &error);
    return 0;
}

static int ring(lua_State *L)
{
    lua_pushinteger(L, bs_point_programs_map(probes_of(L)->programs, BS_POINT_RING).fd);
    lua_pushinteger(L, bs_point_programs_map(probes_of(L)->programs, BS_POINT_PYTHON_PROGRAMS).fd);
    return 2;
}

static int sending(lua_State *L)
{
    struct point_sending counted = bs_point_programs_sending(probes_of(L)->programs);
    lua_newtable(L);
    bind_set_number(L, "sent", (double)counted.sent);
    bind_set_number(L, "lost", (double)counted.lost);
    bind_set_number(L, "cut_short", (double)counted.cut_short);
    return 1;
}

static int clock_offset(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_kernel_clock_prepare(&error), &error);
    lua_pushnumber(L, (double)bs_kernel_clock_offset());
    return 1;
}

static int next_fork(lua_State *L)
{
    pid_t pid = bs_point_programs_next_fork(probes_of(L)->programs);
    lua_pushnumber(L, pid);
    return pid ? 1 : 0;
}

static int run_trial(lua_State *L)
{
    int trial = (int)bind_integer(L, 2, 0, BS_SYSCALL_TRIAL);
    uint32_t class = bind_integer(L, 3, 0, POINT_MAX_CLASSES - 1);
    double weight = bind_number(L, 4);
    luaL_argcheck(L, weight >= 0 && weight <= 1, 4, "expected a share");
    lua_pushboolean(L, bs_trial_run(probes_of(L)->programs, trial, class, weight));
    return 1;
}

static int losses(lua_State *L)
{
    const struct bs_point_programs *programs = probes_of(L)->programs;
    struct point_losses counted = bs_point_programs_state(programs)->losses;
    uint64_t missed = bs_point_programs_missed(programs), untracked = bs_point_programs_untracked(programs);
    lua_newtable(L);
    bind_set_number(L, "skipped", (double)counted.skipped);
    bind_set_number(L, "undecided", (double)counted.undecided);
    bind_set_number(L, "unbucketed", (double)counted.unbucketed);
    bind_set_number(L, "missed", (double)missed);
    bind_set_number(L, "untracked", (double)untracked);
    return 1;
}

/* Pushes a table. Its `id` is the same for a row's cells and buckets. */
static void push_key(lua_State *L, struct point_cell_key key, struct shape shape)
{
    lua_newtable(L);
    bind_set_number(L, "point", key.point + 1);
    bind_set_number(L, "unknown", key.unknown);
    key.place = key.meter = 0;
    lua_pushlstring(L, (const char *)&key, offsetof(struct point_cell_key, keys) + shape.key_count * 8UL);
    lua_setfield(L, -2, "id");
}

static void set_by_meter(lua_State *L, const char *name, const __u64 *sums, int event_count)
{
    lua_createtable(L, event_count, 1);
    for (int meter = 0; meter <= event_count; meter++) {
        lua_pushnumber(L, (double)(int64_t)sums[meter]);
        lua_rawseti(L, -2, meter);
    }
    lua_setfield(L, -2, name);
}

static void set_cell(lua_State *L, const struct point_cell *cell, struct shape shape)
{
    lua_createtable(L, shape.text_count, 0);
    for (int text = 0; text < shape.text_count; text++) {
        const char *bytes = (const char *)&cell->texts[text];
        lua_pushlstring(L, bytes, strnlen(bytes, sizeof(cell->texts[text])));
        bind_append(L);
    }
    lua_setfield(L, -2, "texts");
    lua_newtable(L);
    bind_set_number(L, "runs", (double)cell->sums.runs);
    bind_set_number(L, "unfinished", (double)cell->sums.unfinished);
    bind_set_number(L, "moved", (double)cell->sums.moved);
    bind_set_number(L, "valued", (double)cell->sums.valued);
    bind_set_number(L, "value", (double)(int64_t)cell->sums.value);
    set_by_meter(L, "costs", cell->sums.costs, shape.event_count);
    set_by_meter(L, "overheads", cell->sums.overheads, shape.event_count);
    lua_setfield(L, -2, "sums");
}

/* Any push can run a finalizer that closes the handle, so it is looked up again for each cell. */
static bool next_cell(lua_State *L, bool of_buckets, struct point_cell_key *key, struct point_cell *cell)
{
    struct bs_error error;
    const struct probes *probes = probes_of(L);
    /* The maps' keys and values can be shorter. */
    *key = (struct point_cell_key){0};
    memset(cell, 0, sizeof(*cell));
    int result = bs_cell_reader_next(of_buckets ? probes->buckets : probes->cells, key, cell, &error);
    bind_check(L, result, &error);
    return result > 0;
}

static int take_cells(lua_State *L)
{
    struct shape shape = probes_of(L)->shape;
    struct point_cell_key key;
    struct point_cell cell;
    for (lua_newtable(L); next_cell(L, false, &key, &cell); bind_append(L)) {
        push_key(L, key, shape);
        set_cell(L, &cell, shape);
    }
    return 1;
}

static int take_buckets(lua_State *L)
{
    struct shape shape = probes_of(L)->shape;
    struct point_cell_key key;
    struct point_cell cell;
    for (lua_newtable(L); next_cell(L, true, &key, &cell); bind_append(L)) {
        push_key(L, key, shape);
        bind_set_number(L, "meter", key.meter);
        bind_set_number(L, "bucket", key.place);
        bind_set_number(L, "runs", (double)cell.sums.runs);
    }
    return 1;
}

static int trial_function(lua_State *L)
{
    struct bs_trial_function function = bs_trial_function(bind_integer(L, 1, 0, BS_DISPLACED_STEPPED),
                                                          bind_integer(L, 2, 0, BS_DISPLACED_KINDS - 1));
    lua_newtable(L);
    bind_set_number(L, "trial", function.trial);
    bind_set_string(L, "path", function.first.path);
    bind_set_number(L, "first", (double)function.first.offset);
    bind_set_number(L, "second", (double)function.second);
    return 1;
}

static void free_probes(void *resource)
{
    struct probes *probes = resource;
    bs_point_links_detach(&probes->links, NULL, 0);
    free(probes->links.items);
    bs_cell_reader_close(probes->cells);
    bs_cell_reader_close(probes->buckets);
    bs_point_programs_close(probes->programs);
    free(probes);
}

static const luaL_Reg probes_methods[] = {
    {"event_table", event_table},
    {"attach", attach},
    {"detach", detach},
    {"activate", activate},
    {"drop_calls", drop_calls},
    {"flush", flush},
    {"ring", ring},
    {"sending", sending},
    {"next_fork", next_fork},
    {"run_trial", run_trial},
    {"losses", losses},
    {"take_cells", take_cells},
    {"take_buckets", take_buckets},
    {0},
};
static const struct bind_type probes_type = {"bpfscript.point_probes", free_probes, probes_methods};

BIND_MODULE(point_probes)
{
    static const luaL_Reg functions[] = {
        {"open", open_probes}, {"trial_function", trial_function}, {"clock_offset", clock_offset}, {0}};
    bind_functions(L, functions);
    bind_set_number(L, "max_events", POINT_MAX_EVENTS);
    bind_set_number(L, "max_fields", POINT_MAX_FIELDS);
    bind_set_number(L, "max_syscall", POINT_SYSCALLS - 1);
    bind_set_number(L, "max_cells", BS_POINT_MAX_CELLS);
    bind_set_number(L, "syscall_trial", BS_SYSCALL_TRIAL);
    bind_set_number(L, "value_meter", POINT_METERS);
    bind_set_number(L, "other", POINT_OTHER);
    return 1;
}
