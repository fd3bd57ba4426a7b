/* A JIT compiler's map of its code, which grows while we read it. The current folder stands for its root. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/symbols/demangle.h"
#include "core/symbols/perf_map.h"
#include "core/system/descriptors.h"
#include "fuzz.h"

static void append_and_read(struct bs_perf_map *map, struct bs_process_root *root, int fd,
                            const uint8_t *text, size_t size)
{
    if (write(fd, text, size) != (ssize_t)size)
        abort();
    int handle = bs_perf_map_look(map, getpid(), root);
    bs_perf_map_read(map, handle);
    bs_close(&handle);
    for (uint64_t address = 1; address; address <<= 1) {
        const char *name = bs_perf_map_find(map, address);
        if (name && strlen(name) >= BS_MAX_NAME)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    char path[32];
    snprintf(path, sizeof(path), "tmp/perf-%d.map", getpid());
    mkdir("tmp", 0700);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    struct bs_process_root root;
    bs_process_root_open(&root, ".");
    struct bs_perf_map *map = bs_perf_map_new(getpid(), 1);
    append_and_read(map, &root, fd, input, size / 2);
    append_and_read(map, &root, fd, input + size / 2, size - size / 2);
    bs_perf_map_free(map);
    close(root.fd);
    close(fd);
    return 0;
}
