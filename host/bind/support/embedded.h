/* What is built into the library. host/embed.sh writes these tables; each ends with a zeroed entry. */
#ifndef BIND_EMBEDDED_H
#define BIND_EMBEDDED_H

#include <lauxlib.h>

struct bind_embedded_file {
    const char *name;
    const char *start, *end;
};

extern const luaL_Reg bind_embedded_modules[];
extern const struct bind_embedded_file bind_embedded_files[];

#define BIND_INCLUDE_FILE(symbol, path)                                                                      \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n" #symbol "_end:\n.popsection");       \
    extern __attribute__((visibility("hidden"))) const char symbol[], symbol##_end[]

#endif
