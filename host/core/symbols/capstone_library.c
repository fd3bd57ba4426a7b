#include "core/symbols/capstone_library.h"

#if defined(__x86_64__)
#define ARCHITECTURE CS_ARCH_X86, CS_MODE_64
#else
#define ARCHITECTURE CS_ARCH_ARM64, CS_MODE_ARM
#endif

#define QUOTED(text) #text
#define LIBRARY(major) "libcapstone.so." QUOTED(major)

static struct bs_capstone capstone;
static struct bs_lazy_library library = {{LIBRARY(CS_API_MAJOR)},
                                         (const char *const[]){BS_CAPSTONE_FUNCTIONS(BS_LAZY_NAME) NULL},
                                         &capstone,
                                         false};

const struct bs_capstone *bs_capstone_open(csh *handle, struct bs_error *error)
{
    if (!bs_lazy_library_load(&library)) {
        bs_fail(error, BS_UNSUPPORTED, "machine code needs %s, which is not installed", library.files[0]);
        return NULL;
    }
    cs_err outcome = capstone.cs_open(ARCHITECTURE, handle);
    if (outcome == CS_ERR_MEM)
        bs_fail_memory(error);
    else if (outcome != CS_ERR_OK)
        bs_fail(error, BS_UNSUPPORTED, "capstone was built without this architecture");
    else
        return &capstone;
    return NULL;
}
