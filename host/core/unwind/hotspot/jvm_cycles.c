#include "core/unwind/hotspot/jvm_cycles.h"

#include <math.h>

enum {
    /* A JVM that was calm for this long is taken to stay so for as long, once it cannot be read. */
    CALM_NS = 1000 * 1000 * 1000,
    UNLOADING_CYCLE_VALUES = 3,
};

static uint64_t variable(struct bs_jvm_reader *reader, enum bs_jvm_variable which, size_t size)
{
    uint64_t address = reader->layout.variables[which];
    return address ? bs_jvm_number(&reader->memory, address, size) : 0;
}

bool bs_jvm_counters_read(struct bs_jvm_reader *reader, struct bs_jvm_counters *counters)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    struct bs_jvm_memory *memory = &reader->memory;
    bs_jvm_memory_refresh(memory);
    uint64_t collections = bs_jvm_word(memory, at->collected_heap) + at->collections;
    *counters = (struct bs_jvm_counters){
        .epoch = variable(reader, JVM_GC_EPOCH, sizeof(uint64_t)),
        .sweeps = variable(reader, JVM_SWEEPS, sizeof(uint64_t)),
        .unloading_cycle = (uint32_t)variable(reader, JVM_UNLOADING_CYCLE, 1),
        .collections = (uint32_t)bs_jvm_int(memory, collections),
        .full_collections = (uint32_t)bs_jvm_int(memory, collections + sizeof(uint32_t)),
    };
    return bs_jvm_int(memory, at->version) == reader->layout.version && !memory->has_failed;
}

/* HotSpot 17 frees code in sweeps, and classes in collections. Its count of those goes round. */
static uint32_t sweeps_and_unloadings(const struct bs_jvm_counters *old, const struct bs_jvm_counters *new)
{
    uint32_t full = new->full_collections - old->full_collections, unloadings = 0;
    if (old->unloading_cycle) {
        unloadings =
            (new->unloading_cycle + UNLOADING_CYCLE_VALUES - old->unloading_cycle) % UNLOADING_CYCLE_VALUES;
        unloadings += new->collections - old->collections >= unloadings + UNLOADING_CYCLE_VALUES ? 2 : 0;
    }
    return (uint32_t)(new->sweeps - old->sweeps) + (full > unloadings ? full : unloadings);
}

static void count(struct bs_jvm_cycles *cycles, const struct bs_jvm_layout *layout,
                  const struct bs_jvm_counters *new)
{
    enum {
        FIRST_EPOCH = 2
    };
    if (layout->variables[JVM_GC_EPOCH]) {
        /* It goes up when a cycle starts, and again when that finishes. */
        uint32_t steps = (uint32_t)(new->epoch - FIRST_EPOCH);
        cycles->finished = steps / 2;
        cycles->started = cycles->finished + steps % 2;
    } else {
        cycles->finished += layout->variables[JVM_SWEEPS] ? sweeps_and_unloadings(&cycles->counters, new)
                                                          : new->collections - cycles->counters.collections;
        cycles->started = cycles->finished;
    }
    cycles->counters = *new;
}

/*
 * Before a JVM's first stack, and between rare ones, there was no reason to look. Cycles that are few for
 * that long a time are taken to have come before the stack, and not in the moment since.
 */
static uint64_t started_by(const struct bs_jvm_cycles *cycles, const struct bs_jvm_reading *reading,
                           int64_t new)
{
    enum {
        LEAST_DELAY_NS = 100 * 1000 * 1000,
        ODDS = 10,
        ODDS_AT_FIRST = 100 /* a young JVM's past says little */
    };
    double delay = fmax((double)reading->until - (double)reading->stack_time, LEAST_DELAY_NS);
    double unwatched = cycles->read_at ? ((double)reading->stack_time - (double)cycles->read_at) / ODDS
                                       : (double)reading->age * 1e9 / ODDS_AT_FIRST;
    bool are_few = new > 0 && (double)new *delay <= unwatched && reading->stack_time > LEAST_DELAY_NS;
    return are_few ? reading->stack_time - LEAST_DELAY_NS : reading->until;
}

void bs_jvm_cycles_add(struct bs_jvm_cycles *cycles, const struct bs_jvm_layout *layout,
                       const struct bs_jvm_reading *reading)
{
    int64_t before = cycles->started;
    count(cycles, layout, &reading->counters);
    if (cycles->started != before)
        cycles->history[cycles->changes++ % BS_JVM_CYCLE_HISTORY] = (struct bs_jvm_cycle_start){
            started_by(cycles, reading, cycles->started - before), cycles->started};
    cycles->read_at = reading->from;
}

int64_t bs_jvm_cycles_started(const struct bs_jvm_cycles *cycles, uint64_t time)
{
    for (size_t back = 1; back <= cycles->changes && back <= BS_JVM_CYCLE_HISTORY; back++) {
        const struct bs_jvm_cycle_start *start =
            &cycles->history[(cycles->changes - back) % BS_JVM_CYCLE_HISTORY];
        if (start->time <= time)
            return start->started;
    }
    return 0;
}

/* A JVM's last stacks come when it has exited. */
bool bs_jvm_cycles_cover(const struct bs_jvm_cycles *cycles, uint64_t time)
{
    if (time <= cycles->read_at)
        return true;
    uint64_t earlier = cycles->read_at > CALM_NS ? cycles->read_at - CALM_NS : 0;
    return time - cycles->read_at < CALM_NS && cycles->started - bs_jvm_cycles_started(cycles, earlier) <= 1;
}
