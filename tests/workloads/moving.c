// build: -fomit-frame-pointer -fno-optimize-sibling-calls -Wl,-z,now
/*
 * moving copy|remap
 *
 * Moves the function `relay` as programs move their code: `copy` puts anonymous memory in its place, as for
 * huge pages, and `remap` takes it to another address. It then prints a line, and sleeps under it for good.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))

enum {
    MOVED_BYTES = 1 << 20
};

/* It refers to nothing, so it runs at any address. The rest of its section is filling. */
FRAME __attribute__((section("moved"), aligned(65536))) static void relay(void (*callee)(void))
{
    callee();
}

__asm__(".pushsection moved, \"ax\"\n.subsection 1\n.fill 1 << 20, 1, 0xcc\n.popsection");

FRAME static void act(void)
{
    if (puts("ready") >= 0 && fflush(stdout) == 0)
        pause();
}

static void *map(void *address, int flags)
{
    void *memory =
        mmap(address, MOVED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (memory == MAP_FAILED)
        exit(1);
    return memory;
}

int main(int count, char **words)
{
    char *code = (char *)relay, *spare = map(NULL, 0);
    if (count == 2 && strcmp(words[1], "copy") == 0) {
        memcpy(spare, code, MOVED_BYTES);
        memcpy(map(code, MAP_FIXED), spare, MOVED_BYTES);
        __builtin___clear_cache(code, code + MOVED_BYTES);
        if (mprotect(code, MOVED_BYTES, PROT_READ | PROT_EXEC) < 0)
            return 1;
    } else if ((code = mremap(code, MOVED_BYTES, MOVED_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, spare)) ==
               MAP_FAILED) {
        return 1;
    }
    ((void (*)(void (*)(void)))code)(act);
    return 0;
}
