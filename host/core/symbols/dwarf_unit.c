#include "core/symbols/dwarf_unit.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/symbols/demangle.h"

enum {
    MAX_NESTING = 200,
    MAX_REFERENCES = 8,
    MAX_ENTRY_BYTES = 1024,
    MAX_LINE_PROGRAM_BYTES = 4 << 20,
    MAX_VISITS = 50 * 1000 * 1000,
};

/* It holds up to the next row. Between functions, it has no file. */
struct bs_line_row {
    uint64_t address;
    const char *file;
    uint32_t line;
};

struct bs_inlined_call {
    const char *name, *file;
    uint32_t line;
    uint32_t caller; /* the number of the call that it is in, or 0 */
};

struct bs_inlined_range {
    uint64_t start, end;
    uint32_t call;
    uint32_t outer; /* the index, plus 1, of the range that it starts in; or 0 */
};

/* What has been worked out from something that libdw points to. */
struct known_text {
    const void *from;
    const char *text;
};

struct unit_reader {
    struct bs_dwarf_unit *unit;
    const struct bs_unit_input *input;
    struct bs_hash_table known; /* of struct known_text */
    const char *folder;         /* in which the compiler ran, or NULL */
    Dwarf_Files *files;
    uint64_t split_base; /* what the ranges of a split unit count from */
    size_t visits;
    bool is_full;
    struct bs_error ignored;
};

const char *bs_dwarf_string(struct bs_dwarf_image *image, Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    const char *text = dwarf_formstring(dwarf_attr(entry, name, &attribute));
    bs_dwarf_image_load(image, text, PATH_MAX);
    return text && text[0] ? text : NULL;
}

uint64_t bs_dwarf_number(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) == 0 ? value : 0;
}

size_t bs_dwarf_unit_bytes(const struct bs_dwarf_unit *unit)
{
    return unit->rows.capacity * sizeof(*unit->rows.items) +
           unit->calls.capacity * sizeof(*unit->calls.items) +
           unit->ranges.capacity * sizeof(*unit->ranges.items);
}

/* Takes what an allocation gave, and gives it back unless the reader is full. */
static void *checked(struct unit_reader *reader, void *allocated)
{
    reader->is_full |=
        !allocated || bs_dwarf_unit_bytes(reader->unit) + reader->input->texts->bytes > reader->input->room;
    return reader->is_full ? NULL : allocated;
}

static const char *keep(struct unit_reader *reader, const char *text)
{
    return checked(reader, bs_hash_table_add(reader->input->texts, text, strlen(text) + 1, 0, SIZE_MAX));
}

static struct known_text *known_text(struct unit_reader *reader, const void *from)
{
    return checked(reader, bs_hash_table_add(&reader->known, &from, sizeof(from), sizeof(char *), SIZE_MAX));
}

/* Units that were compiled in different folders reach one header by different ways. */
static void simplify(char *path)
{
    if (path[0] != '/')
        return;
    char *end = path;
    for (const char *part = path; *(part += strspn(part, "/"));) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", length) == 0) {
            end = end > path ? memrchr(path, '/', (size_t)(end - path)) : path;
        } else if (length != 1 || part[0] != '.') {
            *end++ = '/';
            end = (char *)memmove(end, part, length) + length;
        }
        part += length;
    }
    *end = '\0';
}

static const char *path_of(struct unit_reader *reader, const char *file)
{
    struct known_text *known = file ? known_text(reader, file) : NULL;
    if (known && !known->text) {
        char path[PATH_MAX];
        const char *folder =
            file[0] != '/' && reader->folder && reader->folder[0] == '/' ? reader->folder : NULL;
        snprintf(path, sizeof(path), "%s%s%s", folder ? folder : "", folder ? "/" : "", file);
        simplify(path);
        known->text = keep(reader, path);
    }
    return known ? known->text : NULL;
}

/* False if libdw would take too much memory for it. */
static bool load_line_program(const struct bs_unit_input *input)
{
    struct bs_dwarf_bytes program =
        bs_dwarf_image_bytes(input->image, BS_DEBUG_LINE, bs_dwarf_number(input->unit, DW_AT_stmt_list));
    struct __attribute__((packed)) {
        uint32_t narrow;
        uint64_t wide;
    } length;
    if (program.size < sizeof(length))
        return true;
    bs_dwarf_image_load(input->image, program.start, sizeof(length));
    memcpy(&length, program.start, sizeof(length));
    uint64_t size = length.narrow == DWARF3_LENGTH_64_BIT ? length.wide : length.narrow;
    if (size > MAX_LINE_PROGRAM_BYTES)
        return false;
    bs_dwarf_image_load(input->image, program.start, sizeof(length) + size);
    return true;
}

/* Of several rows for one address, the last is that of its instruction. */
static void add_row(struct unit_reader *reader, struct bs_line_row row)
{
    struct bs_dwarf_unit *unit = reader->unit;
    struct bs_line_row *last = unit->rows.count ? &unit->rows.items[unit->rows.count - 1] : NULL;
    if (last && (row.address < last->address || (row.file == last->file && row.line == last->line)))
        return;
    if ((last && last->address == row.address) ||
        (last = checked(reader, BS_PUSH(&unit->rows, &reader->ignored))))
        *last = row;
}

static void read_rows(struct unit_reader *reader)
{
    Dwarf_Lines *lines;
    size_t count;
    reader->is_full = !load_line_program(reader->input);
    if (reader->is_full || dwarf_getsrclines(reader->input->unit, &lines, &count) != 0)
        return;
    dwarf_getsrcfiles(reader->input->unit, &reader->files, NULL);
    for (size_t i = 0; i < count && !reader->is_full; i++) {
        Dwarf_Line *line = dwarf_onesrcline(lines, i);
        struct bs_line_row row = {0};
        int number = 0;
        bool is_end = false;
        dwarf_lineaddr(line, &row.address);
        dwarf_lineno(line, &number);
        dwarf_lineendsequence(line, &is_end);
        if (!is_end && number > 0 && (row.file = path_of(reader, dwarf_linesrc(line, NULL, NULL))))
            row.line = (uint32_t)number;
        add_row(reader, row);
    }
}

/* libdw would follow such references itself, but into pieces that are not loaded. */
static bool follow(struct bs_dwarf_image *image, Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    if (!dwarf_formref_die(dwarf_attr(entry, name, &attribute), &target))
        return false;
    bs_dwarf_image_load(image, target.addr, MAX_ENTRY_BYTES);
    *entry = target;
    return true;
}

/* The symbol, if there is one, so that a function has one name whether it is inlined or not. */
static const char *symbol_of(struct bs_dwarf_image *image, Dwarf_Die function)
{
    const char *plain = NULL;
    for (int i = 0; i < MAX_REFERENCES; i++) {
        const char *symbol = bs_dwarf_string(image, &function, DW_AT_linkage_name);
        if (symbol || (symbol = bs_dwarf_string(image, &function, DW_AT_MIPS_linkage_name)))
            return strncmp(symbol, "_Z", 2) == 0 || strncmp(symbol, "_R", 2) == 0 ||
                           !dwarf_hasattr(&function, DW_AT_name)
                       ? symbol
                       : bs_dwarf_string(image, &function, DW_AT_name);
        plain = plain ? plain : bs_dwarf_string(image, &function, DW_AT_name);
        if (!follow(image, &function, DW_AT_abstract_origin) &&
            !follow(image, &function, DW_AT_specification))
            break;
    }
    return plain;
}

static const char *name_of(struct unit_reader *reader, Dwarf_Die call)
{
    struct bs_dwarf_image *image = reader->input->image;
    struct known_text *known =
        follow(image, &call, DW_AT_abstract_origin) ? known_text(reader, call.addr) : NULL;
    const char *symbol = known && !known->text ? symbol_of(image, call) : NULL;
    if (symbol) {
        char name[BS_MAX_NAME];
        bs_demangle(symbol, name);
        known->text = keep(reader, name);
    }
    return known && known->text ? known->text : "[inlined]";
}

static void add_ranges(struct unit_reader *reader, Dwarf_Die *entry, uint32_t call)
{
    Dwarf_Addr base = 0, start, end;
    bool is_list = dwarf_hasattr(entry, DW_AT_ranges);
    for (ptrdiff_t at = 0; !reader->is_full && (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        uint64_t shift = is_list && !base ? reader->split_base : 0;
        struct bs_inlined_range *range =
            ++reader->visits < MAX_VISITS && start < end
                ? checked(reader, BS_PUSH(&reader->unit->ranges, &reader->ignored))
                : NULL;
        if (range)
            *range = (struct bs_inlined_range){start + shift, end + shift, call, 0};
        reader->is_full |= reader->visits >= MAX_VISITS;
    }
}

/* Returns its number. */
static uint32_t add_call(struct unit_reader *reader, Dwarf_Die *entry, uint32_t caller)
{
    struct bs_inlined_call call = {.name = name_of(reader, *entry), .caller = caller};
    call.line = (uint32_t)bs_dwarf_number(entry, DW_AT_call_line);
    if (call.line)
        call.file = path_of(
            reader, dwarf_filesrc(reader->files, bs_dwarf_number(entry, DW_AT_call_file), NULL, NULL));
    struct bs_inlined_call *slot = checked(reader, BS_PUSH(&reader->unit->calls, &reader->ignored));
    if (!slot)
        return 0;
    *slot = call;
    add_ranges(reader, entry, (uint32_t)reader->unit->calls.count);
    return (uint32_t)reader->unit->calls.count;
}

/* A linker leaves the entries of a function that it has dropped, at address 0. */
static bool is_dropped(Dwarf_Die *function)
{
    Dwarf_Addr start;
    return dwarf_lowpc(function, &start) == 0 && start == 0;
}

/* What all copies of a function have in common, or NULL if there is only the one. */
static const void *origin_of(Dwarf_Die *entry, Dwarf_Die *origin)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(entry, DW_AT_abstract_origin, &attribute), origin) ? origin->addr
                                                                                           : NULL;
}

/* GCC splits a function, may inline the part back, and then says that its own heading has called it. */
static bool is_own_part(struct unit_reader *reader, Dwarf_Die *call, const void *function)
{
    Dwarf_Die origin;
    if (!function || origin_of(call, &origin) != function)
        return false;
    bs_dwarf_image_load(reader->input->image, origin.addr, MAX_ENTRY_BYTES);
    int line = 0, column = 0;
    dwarf_decl_column(&origin, &column);
    return dwarf_decl_line(&origin, &line) == 0 && bs_dwarf_number(call, DW_AT_call_line) == (uint64_t)line &&
           bs_dwarf_number(call, DW_AT_call_column) == (uint64_t)column;
}

/* `function` is the origin of the innermost function or call around `parent`'s children. */
static void read_calls(struct unit_reader *reader, Dwarf_Die *parent, const void *function, uint32_t caller,
                       int nesting)
{
    Dwarf_Die entry, origin;
    for (int is_last = nesting == MAX_NESTING || dwarf_child(parent, &entry); !is_last && !reader->is_full;
         is_last = dwarf_siblingof(&entry, &entry)) {
        reader->is_full |= ++reader->visits >= MAX_VISITS;
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_inlined_subroutine && !is_own_part(reader, &entry, function))
            read_calls(reader, &entry, origin_of(&entry, &origin), add_call(reader, &entry, caller),
                       nesting + 1);
        else if (tag != DW_TAG_subprogram)
            read_calls(reader, &entry, function, caller, nesting + 1);
        else if (!is_dropped(&entry))
            read_calls(reader, &entry, origin_of(&entry, &origin), 0, nesting + 1);
    }
}

/* A call has a higher number than those that it is in. */
static int compare_ranges(const void *left, const void *right)
{
    const struct bs_inlined_range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->call > b->call) - (a->call < b->call);
}

/* The innermost that has the address, among a range and those that it starts in. */
static uint32_t range_around(const struct bs_inlined_range *ranges, uint32_t range, uint64_t address)
{
    /* Only damaged ranges lie deeper in one another than their entries do. */
    for (int depth = 0; range && ranges[range - 1].end <= address; depth++)
        range = depth < MAX_NESTING ? ranges[range - 1].outer : 0;
    return range;
}

static void build_indexes(struct bs_dwarf_unit *unit)
{
    struct bs_inlined_range *ranges = unit->ranges.items;
    if (ranges)
        qsort(ranges, unit->ranges.count, sizeof(*ranges), compare_ranges);
    for (uint32_t i = 0; ranges && i < unit->ranges.count; i++)
        ranges[i].outer = range_around(ranges, i, ranges[i].start);
    bs_address_index_build(&unit->range_index, ranges, unit->ranges.count, sizeof(*ranges));
    bs_address_index_build(&unit->row_index, unit->rows.items, unit->rows.count, sizeof(*unit->rows.items));
}

bool bs_dwarf_unit_read(struct bs_dwarf_unit *unit, const struct bs_unit_input *input)
{
    struct unit_reader reader = {.unit = unit, .input = input};
    reader.folder = bs_dwarf_string(input->image, input->unit, DW_AT_comp_dir);
    if (input->split)
        dwarf_lowpc(input->unit, &reader.split_base);
    read_rows(&reader);
    read_calls(&reader, input->split ? input->split : input->unit, NULL, 0, 0);
    bs_hash_table_free(&reader.known);
    if (reader.is_full)
        bs_dwarf_unit_free(unit);
    else
        build_indexes(unit);
    return !reader.is_full;
}

void bs_dwarf_unit_free(struct bs_dwarf_unit *unit)
{
    bs_address_index_free(&unit->row_index);
    bs_address_index_free(&unit->range_index);
    free(unit->rows.items);
    free(unit->calls.items);
    free(unit->ranges.items);
    *unit = (struct bs_dwarf_unit){0};
}

static uint32_t call_at(const struct bs_dwarf_unit *unit, uint64_t address)
{
    const struct bs_inlined_range *ranges = unit->ranges.items,
                                  *last = bs_address_index_find(&unit->range_index, address);
    uint32_t range = last ? range_around(ranges, (uint32_t)(last - ranges) + 1, address) : 0;
    return range ? ranges[range - 1].call : 0;
}

/* Of too many calls, the innermost count as part of their caller. */
void bs_dwarf_unit_source(const struct bs_dwarf_unit *unit, uint64_t address, struct bs_source *source)
{
    const struct bs_line_row *row = bs_address_index_find(&unit->row_index, address);
    const struct bs_inlined_call *calls = unit->calls.items;
    struct bs_position position = {.file = row ? row->file : NULL, .line = row ? row->line : 0};
    uint32_t innermost = call_at(unit, address);
    size_t left = 0;
    for (uint32_t call = innermost; call; call = calls[call - 1].caller)
        left++;
    source->count = 0;
    for (uint32_t call = innermost; call; call = calls[call - 1].caller) {
        position.inlined = calls[call - 1].name;
        if (left-- < BS_MAX_POSITIONS)
            source->positions[source->count++] = position;
        position = (struct bs_position){.file = calls[call - 1].file, .line = calls[call - 1].line};
    }
    if (source->count || position.file)
        source->positions[source->count++] = position;
}
