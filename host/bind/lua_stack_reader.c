/* Lets Lua read or sum a trace whose records have stacks. */
#include <limits.h>

#include "bind/support/event_batches.h"
#include "bind/support/sample_tables.h"
#include "bind/support/samples.h"
#include "core/trace/stack_reader.h"

static const struct bind_type reader_type;

static struct bs_stack_reader *self(lua_State *L)
{
    return bind_handle(L, 1, &reader_type);
}

static struct bs_event_buffer *buffer_of(lua_State *L)
{
    struct bs_event_buffer *buffer = bs_stack_reader_buffer(self(L));
    luaL_argcheck(L, buffer, 1, "it sums its records");
    return buffer;
}

static int open_reader(lua_State *L)
{
    struct bs_error error;
    struct bs_stack_reader_options options = {
        .ring = (int)bind_integer_field(L, 1, "ring", 0, INT_MAX),
        .python_programs = (int)bind_integer_field(L, 1, "python_programs", 0, INT_MAX),
        .summing = bind_integer_field(L, 1, "summing", 0, BS_SUMMINGS - 1),
        .has_kernel_stacks = bind_boolean_field(L, 1, "has_kernel_stacks"),
        .memory = bind_integer_field(L, 1, "memory", 1, BIND_MAX_INTEGER),
    };
    void **slot = bind_new_handle(L, &reader_type);
    options.symfs = bind_string_field(L, 1, "symfs");
    *slot = bs_stack_reader_open(&options, &error);
    if (!*slot)
        bind_raise(L, &error);
    return 1;
}

static int follow(lua_State *L)
{
    struct bs_error error;
    pid_t pid = (pid_t)bind_integer(L, 2, -1, INT_MAX);
    bind_check(L, bs_stack_reader_follow(self(L), pid, &error), &error);
    return 0;
}

static int enable(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_stack_reader_enable(self(L), lua_toboolean(L, 2), &error), &error);
    return 0;
}

static int descriptor(lua_State *L)
{
    lua_pushinteger(L, bs_event_buffer_descriptor(buffer_of(L)));
    return 1;
}

static int has_records(lua_State *L)
{
    lua_pushboolean(L, bs_event_buffer_has_records(buffer_of(L)));
    return 1;
}

static int mark(lua_State *L)
{
    bs_event_buffer_mark(buffer_of(L));
    return 0;
}

static int reached_mark(lua_State *L)
{
    lua_pushboolean(L, bs_event_buffer_reached_mark(buffer_of(L)));
    return 1;
}

static int read_batch(lua_State *L)
{
    struct bs_error error;
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_checktype(L, 3, LUA_TTABLE);
    buffer_of(L);
    const struct bs_event_batch *batch = bs_stack_reader_read(self(L), &error);
    if (!batch)
        bind_raise(L, &error);
    return bind_push_event_batch(L, batch);
}

static int generation(lua_State *L)
{
    buffer_of(L);
    lua_pushnumber(L, (double)bs_stack_reader_stacks(self(L))->serial);
    return 1;
}

static void release_table(void *table)
{
    bs_sample_table_release(table);
}

/* Any push can run a finalizer that closes the reader, so a handle holds on to its table meanwhile. */
static int stack(lua_State *L)
{
    static const struct bind_type holder_type = {"bpfscript.stack_holder", release_table, NULL};
    luaL_checktype(L, 3, LUA_TTABLE);
    lua_settop(L, 3);
    void **holder = bind_new_handle(L, &holder_type);
    buffer_of(L);
    struct bs_sample_table *table = *holder = bs_sample_table_share(bs_stack_reader_stacks(self(L)));
    struct bs_table_sample sample = {.stack = bind_integer(L, 2, 0, table->parts[BS_STACKS].count)};
    bind_push_table_sample(L, table, &sample, 3);
    bind_close(L, 4, &holder_type);
    lua_getfield(L, -1, "stack");
    return 1;
}

static int take_sums(lua_State *L)
{
    struct bs_error error;
    struct bs_sample_table **slot = bind_new_sample_table(L);
    *slot = bs_stack_reader_take_sums(self(L), &error);
    return bind_table_made(L, *slot, &error);
}

static int counts(lua_State *L)
{
    struct bs_error error;
    struct bs_stack_reader_counts counted;
    bind_check(L, bs_stack_reader_count(self(L), &counted, &error), &error);
    lua_newtable(L);
    bind_set_number(L, "summed", (double)counted.summed);
    bind_set_number(L, "unweighed", (double)counted.unweighed);
    bind_set_number(L, "overflows", (double)counted.overflows);
    bind_set_number(L, "mappings", (double)counted.mappings);
    bind_set_number(L, "unanswered", (double)counted.unanswered);
    bind_set_number(L, "failures", (double)counted.failures);
    bind_set_boolean(L, "is_kernel_hidden", counted.is_kernel_hidden);
    bind_set_string(L, "unwind_notes", counted.unwind_notes.lines);
    bind_set_string(L, "failure", counted.failure.message);
    return 1;
}

static void close_reader(void *reader)
{
    bs_stack_reader_close(reader);
}

static const luaL_Reg methods[] = {
    {"follow", follow},
    {"enable", enable},
    {"descriptor", descriptor},
    {"has_records", has_records},
    {"mark", mark},
    {"reached_mark", reached_mark},
    {"read", read_batch},
    {"generation", generation},
    {"stack", stack},
    {"take_sums", take_sums},
    {"counts", counts},
    {0},
};
static const struct bind_type reader_type = {"bpfscript.stack_reader", close_reader, methods};

BIND_MODULE(stack_reader)
{
    static const luaL_Reg functions[] = {{"open", open_reader}, {0}};
    bind_functions(L, functions);
    bind_set_number(L, "sums_counts", BS_SUM_COUNTS);
    bind_set_number(L, "sums_values", BS_SUM_VALUES);
    return 1;
}
