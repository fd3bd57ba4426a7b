#include "core/unwind/hotspot/hotspot.h"

#include <stdlib.h>
#include <string.h>

#include "core/unwind/hotspot/jvm_frames.h"

#ifdef __x86_64__
#define KNOWS_THIS_MACHINE true
#else
#define KNOWS_THIS_MACHINE false
#endif

enum {
    RECENT_MONITORS = 16,
    /* A JVM's last waits come when it has exited. Monitors are not reused as quickly as this. */
    MONITOR_LIFE_NS = 250 * 1000 * 1000,
};

struct recent_monitor {
    uint64_t address;
    struct bs_runtime_lock lock;
};

struct hotspot {
    struct bs_jvm jvm;
    struct bs_jvm_sites sites;
    struct bs_jvm_frame frame; /* the one at hand */
    bool has_frame;
    struct recent_monitor monitors[RECENT_MONITORS];
    size_t monitors_read;
};

static void *open_hotspot(struct bs_walk *walk, const struct bs_region *region)
{
    if (strcmp(basename(region->path), "libjvm.so") != 0)
        return NULL;
    /* A JVM's child runs no Java code before it execs. */
    if (walk->space->is_forked && region->since < walk->space->since)
        return NULL;
    struct bs_jvm_layout layout = {0};
    if (!bs_module_find_variables(region->module, region->offset, region->start, bs_jvm_variable_symbols,
                                  JVM_VARIABLES, layout.variables))
        return NULL;
    if (!KNOWS_THIS_MACHINE || !layout.variables[JVM_FIELDS]) {
        bs_walk_note(walk, "a JVM has only native frames, because Java methods are read only from HotSpot on "
                           "x86-64");
        return NULL;
    }
    struct hotspot *hotspot = calloc(1, sizeof(*hotspot));
    if (hotspot)
        hotspot->jvm.layout = layout;
    return hotspot;
}

static void close_hotspot(void *state)
{
    struct hotspot *hotspot = state;
    bs_jvm_sites_free(&hotspot->sites);
    free(hotspot);
}

/* The stacks of the collector's threads count too: they tell us when it has run. */
static void begin_stack(void *state, struct bs_walk *walk)
{
    struct hotspot *hotspot = state;
    bs_jvm_sites_begin_stack(&hotspot->sites);
    bs_jvm_catch_up(&hotspot->jvm, walk);
    if (hotspot->jvm.status == JVM_UNKNOWN_VERSION)
        bs_walk_note(walk,
                     "HotSpot %d has only native frames, because Java methods are read only from the "
                     "usual builds of versions 17, 21 and 25",
                     hotspot->jvm.layout.version);
}

/* The functions in which a thread parks until a monitor is free. */
static bool enters_monitor(const char *name)
{
    static const char class[] = "ObjectMonitor::";
    static const char *const functions[] = {"EnterI", "ReenterI", "enter_internal", "reenter_internal"};
    if (!name || strncmp(name, class, strlen(class)) != 0)
        return false;
    for (size_t i = 0; i < BS_LENGTH(functions); i++)
        if (strcmp(name + strlen(class), functions[i]) == 0)
            return true;
    return false;
}

/* Thread.sleep waits on a futex, which only an interrupt wakes. From HotSpot 22 on it is JVM_SleepNanos. */
static bool is_sleep(const char *name)
{
    static const char start[] = "JVM_Sleep";
    return name && strncmp(name, start, strlen(start)) == 0;
}

static struct recent_monitor *find_recent(struct hotspot *hotspot, const uint64_t *candidates)
{
    for (size_t i = 0; i < RECENT_MONITORS; i++)
        for (size_t j = 0; hotspot->monitors[i].address && j < BS_JVM_MONITOR_CANDIDATES; j++)
            if (hotspot->monitors[i].address == candidates[j])
                return &hotspot->monitors[i];
    return NULL;
}

/* Such a function keeps the monitor in one of the registers that calls preserve: rbx, and r12 to r15. */
static void describe_monitor(struct hotspot *hotspot, struct bs_walk *walk)
{
    static const unsigned preserved[BS_JVM_MONITOR_CANDIDATES] = {3, 12, 13, 14, 15};
    uint64_t candidates[BS_JVM_MONITOR_CANDIDATES];
    for (size_t i = 0; i < BS_JVM_MONITOR_CANDIDATES; i++)
        candidates[i] =
            bs_register_is_known(&walk->registers, preserved[i]) ? walk->registers.values[preserved[i]] : 0;
    struct bs_runtime_lock *lock = walk->lock;
    struct recent_monitor *recent = find_recent(hotspot, candidates), read;
    if (recent && recent->lock.read_at >= walk->stack->time) {
        *lock = recent->lock;
    } else if (bs_jvm_ask_monitor(&hotspot->jvm, walk, candidates, &read.address, &read.lock) == JVM_FOUND) {
        *(recent ? recent : &hotspot->monitors[hotspot->monitors_read++ % RECENT_MONITORS]) = read;
        *lock = read.lock;
    } else if (recent && walk->stack->time - recent->lock.read_at < MONITOR_LIFE_NS) {
        memcpy(lock->name, recent->lock.name, sizeof(lock->name));
    }
    lock->kind = "monitor";
}

static void add_site(struct bs_walk *walk, const struct bs_place *place, const struct bs_jvm_site *site)
{
    for (size_t i = 0; i < site->count; i++) {
        struct bs_frame *frame = bs_walk_add_frame(walk, place, site->frames[i].name);
        if (!frame)
            return;
        frame->file = site->frames[i].file;
        frame->line = site->frames[i].line;
        frame->is_inlined = i + 1 < site->count;
        frame->origin = (site->serial + i) << 2;
    }
}

static bool add_frames(void *state, struct bs_walk *walk, const struct bs_place *place)
{
    struct hotspot *hotspot = state;
    struct bs_jvm *jvm = &hotspot->jvm;
    hotspot->has_frame = false;
    if (!jvm->layout.version && jvm->failed_at > walk->stack->time && place->region &&
        !place->region->path[0])
        bs_walk_note(walk,
                     "some stacks of a JVM have only native frames, because it had exited or its memory may "
                     "not be read (CAP_SYS_PTRACE)");
    if (jvm->status != JVM_READY)
        return false;
    if (place->address < jvm->layout.code_start || place->address >= jvm->layout.code_limit) {
        if (walk->lock && enters_monitor(place->code.name))
            describe_monitor(hotspot, walk);
        else if (walk->lock && is_sleep(place->code.name))
            walk->lock->kind = "timer";
        return false;
    }
    /* The kernel's chain of frame pointers has addresses, but no frames to read. */
    if (walk->registers.values[BS_REGISTER_PC] - place->address > 1)
        return false;
    struct bs_jvm_frame *frame = &hotspot->frame;
    bs_jvm_frame_read(jvm, &hotspot->sites, walk, frame);
    hotspot->has_frame = true;
    if (frame->site && bs_jvm_site_is_sure(frame->site, jvm, walk))
        add_site(walk, place, frame->site);
    else
        bs_walk_add_frame(walk, place, frame->name && !frame->site ? frame->name : "[unknown Java method]");
    return true;
}

static bool step(void *state, struct bs_walk *walk, const struct bs_place *place, enum bs_step *outcome)
{
    (void)place;
    const struct hotspot *hotspot = state;
    if (!hotspot->has_frame)
        return false;
    *outcome = hotspot->frame.has_caller ? BS_STEPPED : BS_STUCK;
    /* Compiled code uses the frame pointer's register for anything, so no chain leads on from here. */
    if (hotspot->frame.has_caller)
        walk->registers = hotspot->frame.caller;
    else
        walk->registers.known &= ~(1ULL << BS_REGISTER_FP);
    return true;
}

const struct bs_runtime bs_hotspot_runtime = {
    .open = open_hotspot,
    .close = close_hotspot,
    .begin = begin_stack,
    .add_frames = add_frames,
    .step = step,
};
