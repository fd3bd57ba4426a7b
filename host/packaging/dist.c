/*
 * What the static executable has in place of the dynamic loader. dist.sh links in the libraries that are
 * otherwise loaded on first use, lists them and their functions, and sends dlopen and dlsym here.
 */
#include <nss.h>
#include <stddef.h>
#include <string.h>

struct dist_symbol {
    const char *name;
    void (*address)(void);
};

extern const char *const dist_libraries[];
extern const struct dist_symbol dist_symbols[];

void *dist_dlopen(const char *name, int flags) __asm__("__wrap_dlopen");
void *dist_dlsym(void *library, const char *name) __asm__("__wrap_dlsym");
int dist_dlclose(void *library) __asm__("__wrap_dlclose");
const char *dist_dlerror(void) __asm__("__wrap_dlerror");
int dist_nothing(void);

void *dist_dlopen(const char *name, int flags)
{
    (void)flags;
    for (const char *const *library = dist_libraries; name && *library; library++) {
        if (strcmp(*library, name) == 0)
            return (void *)library;
    }
    return NULL;
}

void *dist_dlsym(void *library, const char *name)
{
    for (const struct dist_symbol *symbol = dist_symbols; library && symbol->name; symbol++) {
        if (strcmp(symbol->name, name) == 0)
            return (void *)symbol->address;
    }
    return NULL;
}

int dist_dlclose(void *library)
{
    (void)library;
    return 0;
}

const char *dist_dlerror(void)
{
    return "this is the static bpfscript, which loads no shared libraries";
}

int dist_nothing(void)
{
    return 0;
}

/* Any other source of names is a shared library, made for the machine's libc and not for this one. */
__attribute__((constructor)) static void use_built_in_name_services(void)
{
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
}
