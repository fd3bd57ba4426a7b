#include "core/unwind/hotspot/jvm_methods.h"

#include <stdio.h>
#include <string.h>

enum {
    HAS_LINE_TABLE = 1,
    LONG_LINE_ENTRY = 0xff,
    MAX_LINE_ENTRIES = 1 << 16,
};

uint32_t bs_jvm_stream_number(struct bs_jvm_reader *reader, uint64_t *position)
{
    enum {
        MAX_BYTES = 5,
        FIRST_CONTINUING = 192,
        BITS = 6
    };
    /* Later versions keep zero bytes out of the stream. */
    uint32_t excluded = reader->layout.version > 17, sum = 0;
    for (int i = 0; i < MAX_BYTES; i++) {
        uint32_t byte = (uint32_t)bs_jvm_number(&reader->memory, (*position)++, 1);
        sum += (byte - excluded) << BITS * i;
        if (byte < FIRST_CONTINUING)
            break;
    }
    return sum;
}

static uint32_t signed_number(struct bs_jvm_reader *reader, uint64_t *position)
{
    uint32_t number = bs_jvm_stream_number(reader, position);
    return number >> 1 ^ -(number & 1);
}

static uint16_t read_short(struct bs_jvm_reader *reader, uint64_t address)
{
    return (uint16_t)bs_jvm_number(&reader->memory, address, sizeof(uint16_t));
}

static bool read_symbol(struct bs_jvm_reader *reader, uint64_t symbol, char *text, size_t size)
{
    size_t length = read_short(reader, symbol + reader->layout.at.symbol_length);
    length = length < size ? length : size - 1;
    bs_jvm_read(&reader->memory, symbol + reader->layout.at.symbol_text, text, length);
    text[length] = '\0';
    return length && strlen(text) == length;
}

static bool read_constant(struct bs_jvm_reader *reader, uint64_t pool, uint16_t index, char *text,
                          size_t size)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    if (!index || index >= bs_jvm_int(&reader->memory, pool + at->pool_length))
        return false;
    uint64_t symbol = bs_jvm_word(&reader->memory, pool + at->pool_size + index * sizeof(uint64_t));
    return read_symbol(reader, symbol, text, size);
}

static void replace_all(char *text, char old, char new)
{
    while ((text = strchr(text, old)))
        *text++ = new;
}

bool bs_jvm_class_name(struct bs_jvm_reader *reader, uint64_t class, char *name, size_t size)
{
    if (!read_symbol(reader, bs_jvm_word(&reader->memory, class + reader->layout.at.class_name), name, size))
        return false;
    /* A hidden class, such as a lambda's, ends in its address, which differs from run to run. */
    char *address = strstr(name, "+0x");
    if (address)
        *address = '\0';
    replace_all(name, '/', '.');
    return true;
}

/* That of the last entry that starts at or before the bytecode. The entries need not be in order. */
static uint32_t line_of(struct bs_jvm_reader *reader, uint64_t body, uint32_t bytecode)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    if (!(read_short(reader, body + at->body_flags) & HAS_LINE_TABLE))
        return 0;
    uint64_t position = body + at->body_size + read_short(reader, body + at->body_code_size);
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
    for (int i = 0; i < MAX_LINE_ENTRIES; i++) {
        uint32_t byte = (uint32_t)bs_jvm_number(&reader->memory, position++, 1);
        if (!byte)
            break;
        start += byte == LONG_LINE_ENTRY ? signed_number(reader, &position) : byte >> 3;
        line += byte == LONG_LINE_ENTRY ? signed_number(reader, &position) : byte & 7;
        if (start == bytecode)
            return line;
        if (start < bytecode && start >= best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return best_line;
}

/* A class file names its source without a folder. By convention, that is its package. */
static void name_file(struct bs_jvm_reader *reader, uint64_t pool, const char *class,
                      struct bs_jvm_scope *scope)
{
    const char *dot = strrchr(class, '.');
    size_t folder = dot ? (size_t)(dot + 1 - class) : 0;
    *(char *)mempcpy(scope->file, class, folder) = '\0';
    replace_all(scope->file, '.', '/');
    uint16_t index = read_short(reader, pool + reader->layout.at.pool_source);
    if (!read_constant(reader, pool, index, scope->file + folder, sizeof(scope->file) - folder))
        scope->file[0] = '\0';
}

bool bs_jvm_method_scope(struct bs_jvm_reader *reader, uint64_t method, int32_t bytecode,
                         struct bs_jvm_scope *scope)
{
    enum {
        METHOD_BYTES = 128
    };
    const struct bs_jvm_fields *at = &reader->layout.at;
    uint64_t body = bs_jvm_word(&reader->memory, method + at->method_body);
    uint64_t pool = bs_jvm_word(&reader->memory, body + at->body_pool);
    char class[BS_JVM_NAME_BYTES - METHOD_BYTES], name[METHOD_BYTES];
    if (!bs_jvm_class_name(reader, bs_jvm_word(&reader->memory, pool + at->pool_class), class,
                           sizeof(class)) ||
        !read_constant(reader, pool, read_short(reader, body + at->body_name), name, sizeof(name)))
        return false;
    snprintf(scope->name, sizeof(scope->name), "%s.%s", class, name);
    name_file(reader, pool, class, scope);
    bool has_line = scope->file[0] && bytecode != BS_JVM_NO_BYTECODE;
    scope->line = has_line ? line_of(reader, body, bytecode < 0 ? 0 : (uint32_t)bytecode) : 0;
    return !reader->memory.has_failed;
}

bool bs_jvm_method_bytecode(struct bs_jvm_reader *reader, uint64_t method, uint64_t pointer,
                            int32_t *bytecode)
{
    const struct bs_jvm_fields *at = &reader->layout.at;
    uint64_t body = bs_jvm_word(&reader->memory, method + at->method_body);
    uint64_t index = pointer ? pointer - body - at->body_size : 0;
    *bytecode = (int32_t)index;
    return index <= read_short(reader, body + at->body_code_size);
}
