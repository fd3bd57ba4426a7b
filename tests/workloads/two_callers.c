/*
 * Work whose split between two callers is known.
 *
 *   two_callers calls     often() calls getppid 980 times, and seldom() 20 times
 *   two_callers faults    they touch that many new pages
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

enum {
    OFTEN = 980,
    SELDOM = 20
};

static volatile char *next_page;
static int page_size;

KEPT static void cause_event(void)
{
    if (next_page) {
        *next_page = 1;
        next_page += page_size;
    } else {
        getppid();
    }
}

KEPT static void often(void)
{
    for (int i = 0; i < OFTEN; i++)
        cause_event();
}

KEPT static void seldom(void)
{
    for (int i = 0; i < SELDOM; i++)
        cause_event();
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "faults") == 0) {
        page_size = getpagesize();
        size_t size = (size_t)(OFTEN + SELDOM) * page_size;
        void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED)
            return 1;
        madvise(pages, size, MADV_NOHUGEPAGE);
        next_page = pages;
    }
    often();
    seldom();
    return 0;
}
