#include "bind/support/descriptor.h"

#include <stdlib.h>

#include "core/system/descriptors.h"

static void release(void *fd)
{
    bs_close(fd);
    free(fd);
}

int *bind_new_descriptor(lua_State *L)
{
    static const struct bind_type type = {"bpfscript.descriptor", release, NULL};
    int *fd = bind_new_block(L, &type, sizeof(*fd));
    *fd = -1;
    return fd;
}
