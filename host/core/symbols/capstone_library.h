/* capstone, which is loaded on first use. */
#ifndef BS_CAPSTONE_LIBRARY_H
#define BS_CAPSTONE_LIBRARY_H

#include <capstone/capstone.h>

#include "core/base/error.h"
#include "core/system/lazy_library.h"

#define BS_CAPSTONE_FUNCTIONS(each) each(cs_open) each(cs_option) each(cs_disasm) each(cs_free) each(cs_close)

struct bs_capstone {
    BS_CAPSTONE_FUNCTIONS(BS_LAZY_POINTER)
};

/* Opens a handle for this machine's instructions, which the caller closes with cs_close. */
const struct bs_capstone *bs_capstone_open(csh *handle, struct bs_error *error);

#endif
