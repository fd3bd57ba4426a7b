#include "core/system/lazy_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "core/base/array.h"

static bool load_file(const struct bs_lazy_library *library, const char *file)
{
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return false;
    for (size_t i = 0; library->names[i]; i++) {
        void *function = dlsym(handle, library->names[i]);
        if (!function) {
            dlclose(handle);
            return false;
        }
        memcpy((void **)library->functions + i, &function, sizeof(function));
    }
    return true;
}

bool bs_lazy_library_load(struct bs_lazy_library *library)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; !library->is_loaded && i < BS_LENGTH(library->files) && library->files[i]; i++)
        library->is_loaded = load_file(library, library->files[i]);
    bool is_loaded = library->is_loaded;
    pthread_mutex_unlock(&lock);
    return is_loaded;
}
