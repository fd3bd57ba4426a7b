#include "core/symbols/dwarf_lines.h"

#include <dwarf.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/symbols/dwarf_unit.h"
#include "core/system/descriptors.h"

enum {
    UNIT_HEAD_BYTES = 512, /* a unit's header and its first entry */
    MOST_KEPT_PIECE_BYTES = 4 << 20,
    MOST_PARSED_BYTES = 16 << 20,
    MANY_UNITS = 256,
    MOST_BORROWED_BYTES = 4 << 20,
};

struct listed_unit {
    uint64_t offset, entry, size; /* in .debug_info */
    bool is_read;
    struct bs_dwarf_unit unit;
};

struct unit_range {
    uint64_t start, end;
    size_t unit;
};

struct bs_dwarf_lines {
    bool is_open, is_too_large;
    struct bs_dwarf_image image, shared; /* dwz moves what files have in common to one more file */
    BS_ARRAY(struct listed_unit) units;
    BS_ARRAY(struct unit_range) ranges; /* by address */
    struct bs_address_index index;
    struct bs_hash_table texts;
    size_t unit_bytes;
    Dwarf *dwarf, *shared_dwarf; /* or NULL */
    uint64_t parsed_bytes;       /* of the units that `dwarf` has read */
};

struct dwarf_reading {
    struct bs_dwarf_lines *lines;
    const struct bs_dwarf_files *files;
    size_t room;
    Dwarf *split;
    struct bs_dwarf_image split_image;
    struct listed_unit *unit; /* that is being read */
};

static _Thread_local jmp_buf out_of_memory;

/* libdw's own handler ends the process. */
__attribute__((noreturn)) static void give_up(void)
{
    longjmp(out_of_memory, 1);
}

static Dwarf *begin(const struct bs_dwarf_image *image)
{
    Dwarf *dwarf = image->elf ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
    if (dwarf)
        dwarf_new_oom_handler(dwarf, give_up);
    return dwarf;
}

static void end_dwarf(struct bs_dwarf_lines *lines)
{
    dwarf_end(lines->dwarf);
    dwarf_end(lines->shared_dwarf);
    lines->dwarf = lines->shared_dwarf = NULL;
    lines->parsed_bytes = 0;
}

struct bs_dwarf_lines *bs_dwarf_lines_new(void)
{
    return calloc(1, sizeof(struct bs_dwarf_lines));
}

void bs_dwarf_lines_free(struct bs_dwarf_lines *lines)
{
    if (!lines)
        return;
    for (size_t i = 0; i < lines->units.count; i++)
        bs_dwarf_unit_free(&lines->units.items[i].unit);
    end_dwarf(lines);
    bs_dwarf_image_close(&lines->image);
    bs_dwarf_image_close(&lines->shared);
    bs_address_index_free(&lines->index);
    bs_hash_table_free(&lines->texts);
    free(lines->units.items);
    free(lines->ranges.items);
    free(lines);
}

size_t bs_dwarf_lines_bytes(const struct bs_dwarf_lines *lines)
{
    return lines->image.whole_bytes + lines->image.piece_bytes + lines->shared.whole_bytes +
           lines->unit_bytes + lines->texts.bytes + lines->units.capacity * sizeof(*lines->units.items) +
           lines->ranges.capacity * sizeof(*lines->ranges.items);
}

bool bs_dwarf_lines_are_too_large(const struct bs_dwarf_lines *lines)
{
    return lines->is_too_large || lines->image.is_too_large;
}

static size_t room_left(const struct dwarf_reading *reading)
{
    return reading->room - MIN(reading->room, bs_dwarf_lines_bytes(reading->lines));
}

static bool has_room(struct dwarf_reading *reading)
{
    reading->lines->is_too_large |= room_left(reading) == 0;
    return room_left(reading) > 0;
}

/* Takes the descriptor. */
static void open_whole(struct dwarf_reading *reading, struct bs_dwarf_image *image, int fd,
                       struct bs_dwarf_image_options options)
{
    options.room = room_left(reading);
    if (fd >= 0 && !bs_dwarf_image_open(image, fd, &options)) {
        reading->lines->is_too_large |= image->is_too_large;
        bs_dwarf_image_close(image);
    }
    bs_close(&fd);
}

static void open_images(struct dwarf_reading *reading)
{
    struct bs_dwarf_lines *lines = reading->lines;
    const struct bs_dwarf_files *files = reading->files;
    struct bs_dwarf_image_options options = {.room = reading->room, .reads_pieces = true};
    if (bs_dwarf_image_open(&lines->image, files->fd, &options)) {
        open_whole(reading, &lines->shared,
                   bs_debug_files_find_shared(files->symfs, files->binary, files->fd),
                   (struct bs_dwarf_image_options){0});
    } else {
        lines->is_too_large = lines->image.is_too_large;
        bs_dwarf_image_close(&lines->image);
    }
}

static void load_entries(struct bs_dwarf_lines *lines, uint64_t offset, uint64_t size)
{
    bs_dwarf_image_load(&lines->image, bs_dwarf_image_bytes(&lines->image, BS_DEBUG_INFO, offset).start,
                        size);
}

static void unload_if_much(struct bs_dwarf_lines *lines)
{
    if (lines->image.piece_bytes > MOST_KEPT_PIECE_BYTES)
        bs_dwarf_image_unload(&lines->image);
}

static void load_head(struct bs_dwarf_lines *lines, uint64_t offset)
{
    unload_if_much(lines);
    load_entries(lines, offset, UNIT_HEAD_BYTES);
}

/* Code that the linker has dropped is at address 0, or 1 in a list. */
static void list_ranges(struct dwarf_reading *reading, Dwarf_Die *entry)
{
    struct bs_dwarf_lines *lines = reading->lines;
    struct bs_error ignored;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; has_room(reading) && (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        struct unit_range *range = BS_PUSH(&lines->ranges, &ignored);
        if (range && start > 1 && start < end)
            *range = (struct unit_range){start, end, lines->units.count - 1};
        else if (range)
            lines->ranges.count--;
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const struct unit_range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    /* Of the units that define one C++ function, the linker takes the first one's code. */
    return (a->unit < b->unit) - (a->unit > b->unit);
}

/* clang writes no .debug_aranges, so each unit is asked. */
static void list_units(struct dwarf_reading *reading)
{
    struct bs_dwarf_lines *lines = reading->lines;
    struct bs_error ignored;
    size_t header_size;
    for (Dwarf_Off at = 0, next; has_room(reading); at = next) {
        load_head(lines, at);
        Dwarf_Die entry;
        struct listed_unit *unit;
        if (dwarf_nextcu(lines->dwarf, at, &next, &header_size, NULL, NULL, NULL) != 0 || next <= at ||
            !dwarf_offdie(lines->dwarf, at + header_size, &entry) ||
            !(unit = BS_PUSH(&lines->units, &ignored)))
            break;
        *unit = (struct listed_unit){.offset = at, .entry = at + header_size, .size = next - at};
        list_ranges(reading, &entry);
    }
    if (lines->ranges.count)
        qsort(lines->ranges.items, lines->ranges.count, sizeof(*lines->ranges.items), compare_ranges);
    bs_address_index_build(&lines->index, lines->ranges.items, lines->ranges.count,
                           sizeof(*lines->ranges.items));
}

static struct bs_dwarf_bytes borrow(struct bs_dwarf_lines *lines, enum bs_dwarf_section section,
                                    uint64_t offset)
{
    struct bs_dwarf_bytes bytes = bs_dwarf_image_bytes(&lines->image, section, offset);
    return (struct bs_dwarf_bytes){bytes.start, MIN(bytes.size, MOST_BORROWED_BYTES)};
}

static uint64_t split_id(Dwarf_CU *unit)
{
    uint64_t id = 0;
    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

/* With -gsplit-dwarf, a unit's functions are in a file of their own, and their addresses stay behind. */
static Dwarf_Die *find_split(struct dwarf_reading *reading, Dwarf_Die *skeleton, Dwarf_Die *split)
{
    struct bs_dwarf_lines *lines = reading->lines;
    bool is_standard = dwarf_hasattr(skeleton, DW_AT_dwo_name);
    const char *name =
        bs_dwarf_string(&lines->image, skeleton, is_standard ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
    if (!name)
        return NULL;
    struct bs_dwarf_image_options options = {.is_split = true};
    options.borrowed[BS_DEBUG_ADDR] = borrow(
        lines, BS_DEBUG_ADDR, bs_dwarf_number(skeleton, is_standard ? DW_AT_addr_base : DW_AT_GNU_addr_base));
    if (!is_standard)
        options.borrowed[BS_DEBUG_RANGES] =
            borrow(lines, BS_DEBUG_RANGES, bs_dwarf_number(skeleton, DW_AT_GNU_ranges_base));
    int fd = bs_debug_files_find_split(reading->files->symfs, reading->files->binary,
                                       bs_dwarf_string(&lines->image, skeleton, DW_AT_comp_dir), name);
    open_whole(reading, &reading->split_image, fd, options);
    reading->split = begin(&reading->split_image);
    for (Dwarf_CU *unit = NULL; dwarf_get_units(reading->split, unit, &unit, NULL, NULL, split, NULL) == 0;)
        if (split_id(unit) == split_id(skeleton->cu))
            return split;
    return NULL;
}

static void read_unit(struct dwarf_reading *reading)
{
    struct bs_dwarf_lines *lines = reading->lines;
    struct listed_unit *unit = reading->unit;
    load_entries(lines, unit->offset, unit->size);
    lines->parsed_bytes += unit->size;
    Dwarf_Die entry, split;
    if (!dwarf_offdie(lines->dwarf, unit->entry, &entry))
        return;
    struct bs_unit_input input = {.image = &lines->image, .texts = &lines->texts, .unit = &entry};
    input.split = find_split(reading, &entry, &split);
    input.room = room_left(reading) + lines->texts.bytes;
    lines->is_too_large |= !bs_dwarf_unit_read(&unit->unit, &input);
    lines->unit_bytes += bs_dwarf_unit_bytes(&unit->unit);
}

static struct listed_unit *unit_around(const struct bs_dwarf_lines *lines, uint64_t address)
{
    const struct unit_range *range = bs_address_index_find(&lines->index, address);
    return range && address < range->end ? &lines->units.items[range->unit] : NULL;
}

/* libdw reads the head of each unit once. After that, the heads need not stay loaded. */
static void begin_dwarf(struct bs_dwarf_lines *lines)
{
    if (!(lines->dwarf = begin(&lines->image)))
        return;
    if ((lines->shared_dwarf = begin(&lines->shared)))
        dwarf_setalt(lines->dwarf, lines->shared_dwarf);
    for (size_t i = 0; i < lines->units.count; i++) {
        Dwarf_Die entry;
        load_head(lines, lines->units.items[i].offset);
        dwarf_offdie(lines->dwarf, lines->units.items[i].entry, &entry);
    }
}

static void read_address(struct dwarf_reading *reading, uint64_t address)
{
    struct bs_dwarf_lines *lines = reading->lines;
    bool is_first = !lines->is_open;
    lines->is_open = true;
    if (is_first && reading->files->fd >= 0)
        open_images(reading);
    lines->image.fd = reading->files->fd;
    lines->image.room = lines->image.whole_bytes + lines->image.piece_bytes + room_left(reading);
    if (!lines->dwarf && reading->files->fd >= 0)
        begin_dwarf(lines);
    if (lines->dwarf && is_first)
        list_units(reading);
    if (!(reading->unit = unit_around(lines, address)) || reading->unit->is_read)
        return;
    reading->unit->is_read = true;
    if (lines->dwarf && reading->files->fd >= 0)
        read_unit(reading);
}

static void try_reading(struct dwarf_reading *reading, uint64_t address)
{
    if (!setjmp(out_of_memory)) {
        read_address(reading, address);
        return;
    }
    if (reading->unit)
        bs_dwarf_unit_free(&reading->unit->unit);
    end_dwarf(reading->lines);
}

void bs_dwarf_lines_read(struct bs_dwarf_lines *lines, const struct bs_dwarf_files *files, uint64_t address,
                         size_t room)
{
    struct dwarf_reading reading = {.lines = lines, .files = files, .room = room};
    try_reading(&reading, address);
    dwarf_end(reading.split);
    /* libdw keeps all that it has parsed, but is slow to begin again on a file of many units. */
    if (lines->units.count < MANY_UNITS || lines->parsed_bytes > MOST_PARSED_BYTES)
        end_dwarf(lines);
    bs_dwarf_image_close(&reading.split_image);
    unload_if_much(lines);
}

bool bs_dwarf_lines_find(const struct bs_dwarf_lines *lines, uint64_t address, struct bs_source *source)
{
    const struct listed_unit *unit = unit_around(lines, address);
    source->count = 0;
    if (unit && unit->is_read)
        bs_dwarf_unit_source(&unit->unit, address, source);
    return lines->is_open && (!unit || unit->is_read);
}
