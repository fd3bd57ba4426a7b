/* Gives Lua the recorder of on-CPU and off-CPU profiles. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "bind/support/event_attr.h"
#include "bind/support/log_slices.h"
#include "bind/support/sample_tables.h"
#include "bind/support/span_results.h"
#include "bind/support/target_options.h"
#include "core/recorder/recorder.h"
#include "core/system/clock.h"

enum {
    SMALLEST_MEMORY = 1 << 20
};

static const struct bind_type recorder_type;

static void read_cpus(lua_State *L, struct offcpu_settings *settings)
{
    size_t count;
    const int64_t *cpus = bind_integers_field(L, 1, "cpus", 0, OFFCPU_MAX_CPUS - 1, &count);
    for (size_t i = 0; i < count; i++)
        settings->cpus[cpus[i] / CHAR_BIT] |= 1 << cpus[i] % CHAR_BIT;
    settings->by_cpu = count > 0;
}

static struct bs_wall_options read_waits(lua_State *L)
{
    struct bs_wall_options waits = {
        .probes.settings.states = bind_integer_field(L, 1, "states", 0, (1 << OFFCPU_STATES) - 1),
        .probes.settings.min_wait = bind_integer_field(L, 1, "min_wait", 0, BIND_MAX_INTEGER),
        .probes.settings.causes = bind_boolean_field(L, 1, "causes"),
        .probes.settings.spans = bind_boolean_field(L, 1, "spans"),
        .spans.slower = bind_integer_field(L, 1, "slower", 0, BIND_MAX_INTEGER),
        .spans.has_text_labels = bind_boolean_field(L, 1, "has_text_labels"),
        .probes.settings.wakers = bind_boolean_field(L, 1, "wakers"),
        .timeline = bind_boolean_field(L, 1, "timeline"),
        .threshold = bind_integer_field(L, 1, "threshold", 0, BIND_MAX_INTEGER),
    };
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    waits.probes.targets = bind_target_set(L, 1);
    read_cpus(L, &waits.probes.settings);
    return waits;
}

static int open_recorder(lua_State *L)
{
    struct bs_error error;
    struct bs_wall_options waits;
    struct bs_recording_options options = {
        .memory = bind_integer_field(L, 1, "memory", SMALLEST_MEMORY, (int64_t)1 << 40),
        .disk = bind_integer_field(L, 1, "disk", 0, BIND_MAX_INTEGER),
        .last = bind_integer_field(L, 1, "last", 0, BIND_MAX_INTEGER),
        .threads = bind_boolean_field(L, 1, "threads"),
        .payers = bind_boolean_field(L, 1, "payers"),
        .command = (pid_t)bind_integer_field(L, 1, "command", 0, INT_MAX),
        .keeps_command_lines = bind_boolean_field(L, 1, "command_lines"),
        .frequency = bind_integer_field(L, 1, "frequency", 0, INT_MAX),
        .period = bind_integer_field(L, 1, "period", 0, BIND_MAX_INTEGER),
        .is_estimate = bind_boolean_field(L, 1, "is_estimate"),
    };
    uint32_t stack_size = bind_integer_field(L, 1, "stack_size", 0, LARGEST_STACK_LIMIT);
    options.copying = (struct stack_copying){stack_size, bind_boolean_field(L, 1, "is_stack_size_chosen")};
    if (bind_boolean_field(L, 1, "waits")) {
        waits = read_waits(L);
        waits.probes.copying = options.copying;
        options.waits = &waits;
        options.threads = true;
    }
    void **slot = bind_new_handle(L, &recorder_type);
    options.disk_folder = bind_string_field(L, 1, "disk_folder");
    options.cgroup_mount = bind_string_field(L, 1, "cgroup_mount");
    options.quota_mount = bind_string_field(L, 1, "quota_mount");
    options.symfs = bind_string_field(L, 1, "symfs");
    luaL_argcheck(L, options.memory && options.disk_folder, 1, "expected a size of memory, and a folder");
    if (!(*slot = bs_recorder_open(&options, &error)))
        bind_raise(L, &error);
    return 1;
}

/* Call it after anything that allocates, since a finalizer could close the handle. */
static struct bs_recorder *recorder_of(lua_State *L)
{
    return bind_handle(L, 1, &recorder_type);
}

static int choose(lua_State *L)
{
    struct bs_error error;
    pid_t held = (pid_t)bind_integer(L, 3, 0, INT_MAX);
    struct bs_target_set targets = bind_target_set(L, 2);
    bind_check(L, bs_recorder_choose(recorder_of(L), &targets, held, &error), &error);
    return 0;
}

static int sample(lua_State *L)
{
    struct bs_error error;
    struct perf_event_attr attr;
    const char *name = bind_event(L, 2, &attr);
    struct bs_sampler_place place = {
        .tid = (pid_t)bind_integer_field(L, 3, "tid", -1, INT_MAX),
        .inherit = bind_boolean_field(L, 3, "inherit"),
        .only_threads = bind_boolean_field(L, 3, "only_threads"),
        .cgroup = bind_string_field(L, 3, "cgroup"),
        .cpu = (int)bind_integer_field(L, 3, "cpu", 0, OFFCPU_MAX_CPUS - 1),
    };
    if (place.only_threads && place.tid > 0)
        place.pid = (pid_t)bind_integer_field(L, 3, "pid", 1, INT_MAX);
    bind_check(L, bs_recorder_sample(recorder_of(L), &attr, name, &place, &error), &error);
    return 0;
}

static int follow(lua_State *L)
{
    struct bs_error error;
    pid_t pid = (pid_t)bind_integer(L, 2, BS_EVERY_PROCESS, INT_MAX);
    bind_check(L, bs_recorder_follow(recorder_of(L), pid, &error), &error);
    return 0;
}

static int learn(lua_State *L)
{
    struct bs_error error;
    uint32_t id = bind_integer(L, 2, 1, UINT32_MAX);
    bind_check(L, bs_recorder_learn(recorder_of(L), id, &error), &error);
    return 0;
}

static int span_maps(lua_State *L)
{
    struct bs_error error;
    struct bs_span_maps maps;
    bind_check(L, bs_recorder_span_maps(recorder_of(L), &maps, &error), &error);
    lua_pushnumber(L, maps.threads);
    lua_pushnumber(L, maps.ring);
    lua_pushnumber(L, maps.sums);
    return 3;
}

static int start(lua_State *L)
{
    struct bs_error error;
    pid_t held = (pid_t)bind_integer(L, 2, 0, INT_MAX);
    bind_check(L, bs_recorder_start(recorder_of(L), held, &error), &error);
    return 0;
}

static int stop(lua_State *L)
{
    struct bs_error error;
    bind_check(L, bs_recorder_stop(recorder_of(L), &error), &error);
    return 0;
}

static void set_counts(lua_State *L, const uint64_t counts[BS_RECORDER_COUNTS])
{
    static const char *const names[BS_COUNT_SLOW_SPANS] = {
        [BS_COUNT_LENGTH] = "length",
        [BS_COUNT_FAILURES] = "failures",
        [BS_COUNT_OVERFLOWS] = "overflows",
        [BS_COUNT_EVICTED] = "evicted",
        [BS_COUNT_MAPPINGS] = "mappings",
        [BS_COUNT_PROCESSES] = "processes",
        [BS_COUNT_UNANSWERED] = "unanswered",
        [BS_COUNT_TRUNCATED + BS_CUT_AT_COPY] = "cut_at_copy",
        [BS_COUNT_TRUNCATED + BS_CUT_AT_DEPTH] = "cut_at_depth",
        [BS_COUNT_TRUNCATED + BS_CUT_WITHOUT_RULE] = "cut_without_rule",
        [BS_COUNT_TRUNCATED + BS_CUT_WITHOUT_MAPPING] = "cut_without_mapping",
        [BS_COUNT_TRUNCATED + BS_CUT_IN_32_BITS] = "cut_in_32_bits",
        [BS_COUNT_SAMPLES] = "samples",
        [BS_COUNT_SKIPPED] = "skipped",
        [BS_COUNT_LOST_SAMPLES] = "lost_samples",
        [BS_COUNT_THROTTLES] = "throttles",
        [BS_COUNT_PAUSED] = "paused",
        [BS_COUNT_TIMED] = "timed",
        [BS_COUNT_RING] = "ring",
        [BS_COUNT_STACKS] = "stacks",
        [BS_COUNT_UNREADABLE] = "unreadable",
        [BS_COUNT_THREADS] = "threads",
        [BS_COUNT_UNTRACKED] = "untracked",
        [BS_COUNT_UNREAD] = "unread",
        [BS_COUNT_SWITCHES] = "switches",
        [BS_COUNT_LABELS] = "labels",
        [BS_COUNT_WAITS] = "waits",
        [BS_COUNT_NAMELESS] = "nameless",
        [BS_COUNT_EXITS] = "exits",
        [BS_COUNT_TIMELINE_BYTES] = "timeline_bytes",
        [BS_COUNT_STRETCHES] = "stretches",
        [BS_COUNT_LOST_STRETCHES] = "lost_stretches",
    };
    lua_newtable(L);
    for (size_t i = 0; i < BS_LENGTH(names); i++)
        bind_set_number(L, names[i], (double)counts[i]);
    lua_setfield(L, -2, "counts");
}

static void set_waits(lua_State *L, const struct bs_recording_result *result)
{
    lua_newtable(L);
    for (size_t i = 0; i < result->waits.count; i++) {
        const struct bs_result_wait *wait = &result->waits.items[i];
        lua_createtable(L, 0, 4);
        bind_set_number(L, "key", wait->sample);
        bind_set_number(L, "time", (double)wait->begin);
        bind_set_number(L, "total", (double)(wait->end - wait->begin));
        bind_set_boolean(L, "unfinished", wait->unfinished);
        lua_rawseti(L, -2, (int)i + 1);
    }
    lua_setfield(L, -2, "waits");
    if (result->wait_keys) {
        bind_push_sample_table(L, result->wait_keys);
        lua_setfield(L, -2, "wait_keys");
    }
}

static void set_text_if_known(lua_State *L, const char *key, const char *text)
{
    if (*text)
        bind_set_string(L, key, text);
}

static void set_processes(lua_State *L, const struct bs_process_list *list)
{
    lua_newtable(L);
    for (size_t i = 0; i < list->processes.count; i++) {
        const struct bs_listed_process *process = &list->processes.items[i];
        lua_newtable(L);
        bind_set_number(L, "pid", process->pid);
        if (process->parent)
            bind_set_number(L, "parent", process->parent);
        if (process->forked_at)
            bind_set_number(L, "started", (double)process->forked_at);
        set_text_if_known(L, "comm", list->texts.items + process->comm);
        set_text_if_known(L, "executable", list->texts.items + process->executable);
        set_text_if_known(L, "command", list->texts.items + process->command);
        lua_rawseti(L, -2, (int)i + 1);
    }
    lua_setfield(L, -2, "processes");
}

static void set_late_names(lua_State *L, const bs_late_names *names)
{
    lua_newtable(L);
    for (size_t i = 0; i < names->count; i++) {
        const struct bs_late_name *late = &names->items[i];
        char key[48];
        snprintf(key, sizeof(key), "0x%" PRIx64 " 0x%" PRIx64, late->frame.address, late->frame.region_start);
        bind_set_string(L, key, late->name);
    }
    lua_setfield(L, -2, "late_names");
}

static void release_result(void *result)
{
    bs_result_free(result);
    free(result);
}

static int read_result(lua_State *L)
{
    static const struct bind_type result_type = {"bpfscript.recorder_result", release_result, NULL};
    struct bs_error error;
    struct bs_result_request request = {
        .whole = bind_boolean_field(L, 2, "whole"),
        .ends_interval = bind_boolean_field(L, 2, "ends_interval"),
        .forgets = bind_boolean_field(L, 2, "forgets"),
    };
    struct bs_recording_result *result = bind_new_block(L, &result_type, sizeof(*result));
    int handle = lua_gettop(L);
    bind_check(L, bs_recorder_read(recorder_of(L), request, result, &error), &error);

    lua_newtable(L);
    set_counts(L, result->counts);
    if (result->began)
        bind_set_number(L, "began", (double)result->began);
    bind_set_number(L, "total", result->total);
    bind_set_number(L, "lost", result->lost);
    bind_set_number(L, "truncated", result->truncated);
    if (result->copy_obstacle)
        bind_set_string(L, "copy_obstacle", result->copy_obstacle);
    set_late_names(L, &result->late_names);
    bind_set_boolean(L, "is_kernel_hidden", result->is_kernel_hidden);
    bind_set_string(L, "unwind_notes", result->unwind_notes.lines);
    bind_set_string(L, "failure", result->failure.message);
    bind_set_string(L, "obstacle", result->obstacle.message);
    lua_newtable(L);
    for (size_t i = 0; i < result->tables.count; i++) {
        bind_push_sample_table(L, result->tables.items[i]);
        bind_append(L);
    }
    lua_setfield(L, -2, "tables");
    set_waits(L, result);
    bind_set_timeline(L, result);
    set_processes(L, &result->processes);
    bind_set_spans(L, result);
    bind_close(L, handle, &result_type);
    return 1;
}

static int now(lua_State *L)
{
    lua_pushnumber(L, (double)bs_kernel_now());
    return 1;
}

static void close_recorder(void *recorder)
{
    bs_recorder_close(recorder);
}

static const luaL_Reg methods[] = {{"choose", choose},    {"sample", sample},       {"follow", follow},
                                   {"learn", learn},      {"start", start},         {"stop", stop},
                                   {"read", read_result}, {"span_maps", span_maps}, {0}};
static const struct bind_type recorder_type = {"bpfscript.recorder", close_recorder, methods};

BIND_MODULE(recorder)
{
    static const luaL_Reg functions[] = {{"open", open_recorder}, {"now", now}, {0}};
    return bind_functions(L, functions);
}
