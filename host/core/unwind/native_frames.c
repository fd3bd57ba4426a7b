#include "core/unwind/native_frames.h"

#include <limits.h>
#include <string.h>

#include "core/unwind/walk.h"

/* A stripped program has a name made for most of its frames, and snprintf takes longer than unwinding one. */
static void write_hexadecimal(char *text, uint64_t number)
{
    size_t digits = 1;
    for (uint64_t rest = number >> 4; rest; rest >>= 4)
        digits++;
    text[digits] = '\0';
    for (; digits > 0; number >>= 4)
        text[--digits] = "0123456789abcdef"[number & 15];
}

/* One name for a whole function, or else for a whole file, so that its time adds up to one row. */
static const char *make_name(struct bs_walk_result *result, const struct bs_place *place)
{
    const struct bs_region *region = place->region;
    if (!region)
        return "[unknown]";
    const char *file = region->path[0] ? basename(region->path) : "[anon]";
    size_t length = strnlen(file, NAME_MAX);
    char *name = result->made_names[result->count];
    if (place->code.place_in_function) {
        uint64_t start = place->address - (place->code.place_in_function - 1);
        write_hexadecimal(stpcpy(mempcpy(name, file, length), "+0x"), start - region->start + region->offset);
        return name;
    }
    if (file[0] == '[')
        return file;
    stpcpy(mempcpy(stpcpy(name, "["), file, length), "]");
    return name;
}

/* What a file says of an address may come late, but does not change once it has. */
static uint64_t origin_of(const struct bs_place *place, const struct bs_frame *frame, uint64_t depth)
{
    static const uint64_t NATIVE = 1ULL << 61; /* which no runtime's origins reach */
    const struct bs_cached_code *code = &place->code;
    if (!place->region || place->has_jit_name)
        return 0;
    return NATIVE | (place->region->serial * BS_MAX_POSITIONS + depth) << 4 | (code->source != 0) << 3 |
           (code->place_in_function != 0) << 2 | (code->name != NULL) << 1 | (frame->build_id != NULL);
}

void bs_native_frames_add(struct bs_walk *walk, const struct bs_place *place)
{
    static const struct bs_cached_position NOWHERE;
    if (walk->cache->omission && place->region)
        bs_walk_note(walk, "%.100s %s", basename(place->region->path), walk->cache->omission);
    walk->cache->omission = NULL;
    const struct bs_cached_position *positions = walk->cache->positions.items;
    for (uint64_t depth = 0, id = place->code.source; depth == 0 || id; depth++) {
        const struct bs_cached_position *at = id ? &positions[id] : &NOWHERE;
        const char *name = at->caller ? at->position.inlined : place->code.name;
        struct bs_frame *frame = bs_walk_add_frame(walk, place, name ? name : make_name(walk->result, place));
        if (!frame)
            return;
        frame->file = at->position.file;
        frame->line = (uint32_t)at->position.line;
        frame->is_inlined = at->caller != 0;
        frame->origin = origin_of(place, frame, depth);
        id = at->caller;
    }
}
