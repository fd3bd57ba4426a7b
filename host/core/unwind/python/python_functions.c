#include "core/unwind/python/python_functions.h"

#include <stdlib.h>
#include <string.h>
#include <unistr.h>

#include "core/base/array.h"

enum {
    REPLACEMENT_CHARACTER = 0xfffd,
    MAX_UTF8_BYTES = 4,
};

/* The first byte of an entry of co_linetable has this bit, a form in the next four, and a length. */
enum {
    ENTRY_BEGINS = 0x80,
    FORM_SAME_LINE = 10, /* the next two forms go on by one line and by two */
    FORM_WITHOUT_COLUMNS = 13,
    FORM_LONG = 14,
    FORM_NOWHERE = 15,
    VARINT_BITS = 6,
    VARINT_GOES_ON = 1 << VARINT_BITS,
};

/* A string of CPython has characters of one, two or four bytes. */
static char *to_utf8(struct python_text text, const uint8_t *bytes, size_t most)
{
    if (text.size > most || (text.width != 1 && text.width != 2 && text.width != 4))
        return NULL;
    uint8_t utf8[PYTHON_FILE_BYTES * MAX_UTF8_BYTES];
    size_t length = 0;
    for (size_t at = 0; at + text.width <= text.size; at += text.width) {
        ucs4_t character = 0;
        memcpy(&character, bytes + at, text.width);
        int added = character ? u8_uctomb(utf8 + length, character, MAX_UTF8_BYTES) : -1;
        length +=
            (size_t)(added > 0 ? added : u8_uctomb(utf8 + length, REPLACEMENT_CHARACTER, MAX_UTF8_BYTES));
    }
    return strndup((char *)utf8, length);
}

static uint32_t read_line_change(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size && i * VARINT_BITS < 32; i++) {
        number |= (uint32_t)(bytes[i] % VARINT_GOES_ON) << i * VARINT_BITS;
        if (!(bytes[i] & VARINT_GOES_ON))
            break;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* Code that is on no line, such as a jump back in a loop, counts as on the line before it. */
static void read_lines(struct bs_python_function *function, const uint8_t *table, size_t size)
{
    BS_ARRAY(struct bs_python_run) runs = {0};
    struct bs_error ignored;
    uint32_t line = function->first_line, end = 0;
    for (size_t at = 0; at < size; at++) {
        if (!(table[at] & ENTRY_BEGINS))
            continue;
        unsigned form = table[at] >> 3 & 0xf;
        if (form == FORM_WITHOUT_COLUMNS || form == FORM_LONG)
            line += read_line_change(table + at + 1, size - at - 1);
        else if (form > FORM_SAME_LINE && form != FORM_NOWHERE)
            line += form - FORM_SAME_LINE;
        end += (table[at] & 7) + 1;
        if ((!runs.count || runs.items[runs.count - 1].line != line) && !BS_PUSH(&runs, &ignored))
            break;
        runs.items[runs.count - 1] = (struct bs_python_run){end, line};
    }
    function->runs = runs.items;
    function->run_count = (uint32_t)runs.count;
}

/* Returns how many bytes it has allocated. */
static size_t read_name(struct bs_python_function *function, const struct python_code *code)
{
    char *name = to_utf8(code->name, code->name_bytes, sizeof(code->name_bytes));
    char *file = to_utf8(code->file, code->file_bytes, sizeof(code->file_bytes));
    if (!name || !file || !name[0]) {
        free(name);
        free(file);
        return 0;
    }
    function->name = name;
    function->file = file;
    /* From 3.13 on, such a frame lies between a class's __init__ and its caller. */
    function->is_hidden = !code->first_line && !strcmp(name, file);
    return strlen(name) + strlen(file);
}

/* Returns how many bytes it has allocated. A name stays once it is set, since frames point to it. */
static size_t describe(struct bs_python_function *function, const struct python_code *code, size_t size)
{
    if (size < sizeof(*code) || code->lines_size > size - sizeof(*code))
        return 0;
    size_t bytes = function->name ? 0 : read_name(function, code);
    if (!function->name)
        return 0;
    free(function->runs);
    function->has_more_lines = code->has_more_lines;
    function->first_line = (uint32_t)code->first_line;
    function->lines_size = code->lines_size;
    read_lines(function, (const uint8_t *)(code + 1), code->lines_size);
    return bytes + function->run_count * sizeof(*function->runs);
}

struct bs_python_function *bs_python_functions_find(const struct bs_python_functions *functions, uint64_t id)
{
    return bs_hash_table_find(&functions->by_id, &id, sizeof(id));
}

struct bs_python_function *bs_python_functions_add(struct bs_python_functions *functions, uint64_t id,
                                                   const struct python_code *code, size_t size)
{
    struct bs_python_function *function =
        bs_hash_table_add(&functions->by_id, &id, sizeof(id), sizeof(*function) - sizeof(id), SIZE_MAX);
    if (!function || (function->name && (!code || code->has_more_lines || !function->has_more_lines)))
        return function;
    function->serial = ++functions->last_serial;
    functions->bytes += sizeof(*function) + (code ? describe(function, code, size) : 0);
    return function;
}

void bs_python_functions_clear(struct bs_python_functions *functions)
{
    struct bs_python_function *function;
    BS_HASH_TABLE_FOR_EACH (&functions->by_id, function) {
        free(function->name);
        free(function->file);
        free(function->runs);
    }
    bs_hash_table_free(&functions->by_id);
    *functions = (struct bs_python_functions){.last_serial = functions->last_serial};
}

uint32_t bs_python_function_line(const struct bs_python_function *function, int32_t position)
{
    uint32_t low = 0, high = function->run_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if ((int64_t)function->runs[middle].end <= position)
            low = middle + 1;
        else
            high = middle;
    }
    uint32_t line = position < 0                ? function->first_line
                    : low < function->run_count ? function->runs[low].line
                                                : 0;
    return line <= INT32_MAX ? line : 0;
}
