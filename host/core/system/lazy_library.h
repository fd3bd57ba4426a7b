/*
 * Shared libraries that are loaded on first use, because linking them would slow the start of every run.
 * host/packaging/loaded.sh and dist.sh find their files and functions as strings in the objects.
 */
#ifndef BS_LAZY_LIBRARY_H
#define BS_LAZY_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>

struct bs_lazy_library {
    const char *files[2];     /* the first that opens is used */
    const char *const *names; /* of the functions, ending in NULL */
    void *functions;          /* a struct with a pointer for each */
    bool is_loaded;
};

#define BS_LAZY_POINTER(function) __typeof__(function) *(function);
#define BS_LAZY_NAME(function) #function,

/*
 * Defines `name`, a struct of function pointers, and `name`_library, which fills it. FUNCTIONS is a macro
 * that applies its argument to each function. The library's file names follow.
 */
#define BS_LAZY_LIBRARY(name, FUNCTIONS, ...)                                                                \
    static struct {                                                                                          \
        FUNCTIONS(BS_LAZY_POINTER)                                                                           \
    }(name);                                                                                                 \
    static struct bs_lazy_library name##_library = {                                                         \
        {__VA_ARGS__}, (const char *const[]){FUNCTIONS(BS_LAZY_NAME) NULL}, &(name), false}

/* False if the library or one of its functions is missing. Once loaded, it is never unloaded. */
bool bs_lazy_library_load(struct bs_lazy_library *library);

#endif
