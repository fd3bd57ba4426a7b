#include "core/symbols/demangle.h"

#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Debian gives libiberty's headers a folder; binutils' own installation may not. */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#define BASE_62 "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct output {
    char *text;
    size_t length;
    jmp_buf full;
};

/* A short symbol can stand for gigabytes of text, and libiberty has no way to be told to stop. */
static void append(const char *piece, size_t length, void *context)
{
    struct output *output = context;
    /* An empty piece may be NULL. */
    if (length == 0)
        return;
    size_t room = BS_MAX_NAME - 1 - output->length, taken = length < room ? length : room;
    memcpy(output->text + output->length, piece, taken);
    output->length += taken;
    output->text[output->length] = '\0';
    if (taken < length)
        longjmp(output->full, 1);
}

static bool decode(int (*decoder)(const char *, int, demangle_callbackref, void *), const char *symbol,
                   int options, char *name)
{
    struct output output = {.text = name};
    name[0] = '\0';
    if (setjmp(output.full))
        return true;
    return decoder(symbol, options, append, &output) && name[0];
}

/*
 * In Rust's v0 scheme, "FG" or "DG" and a number declare that many lifetimes, and libiberty counts up to it
 * even where it prints nothing. No real number has three digits, but a crate's hash ("Cs", 11 digits) can
 * look like one. The hash is never shown, so it may be altered. Returns whether the symbol is now safe to
 * decode.
 */
static bool defuse_rust(char *symbol)
{
    enum {
        HASH_LENGTH = 13
    };
    if (strncmp(symbol, "_R", 2) != 0)
        return true;
    for (char *mark = symbol; (mark = strchr(mark + 1, 'G'));) {
        size_t digits = strspn(mark + 1, BASE_62), before = (size_t)(mark - symbol);
        if (!strchr("FD", mark[-1]) || digits < 3 || mark[1 + digits] != '_')
            continue;
        size_t reach = before < HASH_LENGTH ? before : HASH_LENGTH;
        if (digits >= HASH_LENGTH || !memmem(mark - reach, reach, "Cs", 2))
            return false;
        *mark = 'H';
    }
    return true;
}

static void demangle(const char *symbol, int cplus_options, char name[BS_MAX_NAME])
{
    char bare[4 * BS_MAX_NAME];
    size_t length = strnlen(symbol, sizeof(bare) - 1);
    memcpy(bare, symbol, length);
    bare[length] = '\0';
    /* Go's names hold an "@" of their own, after a "/" or a ".". */
    char *version = bare + strcspn(bare, "@/.");
    if (*version == '@' && version > bare)
        *version = '\0';

    /* Rust's older names are valid C++ names too, so Rust goes first. */
    if ((defuse_rust(bare) && decode(rust_demangle_callback, bare, DMGL_NO_OPTS, name)) ||
        decode(cplus_demangle_v3_callback, bare, cplus_options, name))
        return;
    snprintf(name, BS_MAX_NAME, "%.*s", BS_MAX_NAME - 1, bare);
}

void bs_demangle(const char *symbol, char name[BS_MAX_NAME])
{
    demangle(symbol, DMGL_NO_OPTS, name);
}

void bs_demangle_with_parameters(const char *symbol, char name[BS_MAX_NAME])
{
    demangle(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, name);
}
