// build: -no-pie -fomit-frame-pointer -fno-optimize-sibling-calls -Wl,--build-id,-z,now
/*
 * stack_shapes spin|forever|nap|hang SHAPE [ARGUMENT...]
 *
 * Builds a known stack, and at its top uses the CPU for 50 ms or for good, sleeps for 20 ms, or prints a line
 * and sleeps for good. It is not position-independent, so that altered copies of it have other names at the
 * same addresses. It is bound at its start, as stacks through the lazy binder are cut short on arm64.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#if defined(__clang__)
#define WITH_FRAME_POINTER
#else
#define WITH_FRAME_POINTER __attribute__((optimize("no-omit-frame-pointer", "no-optimize-sibling-calls")))
#endif

enum {
    LONGEST_STEP_MS = 3
};

static const char *action;

static long milliseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* CPU time since the last call. A stalled CPU takes no samples but is charged, so a long step counts little.
 */
static long progress(void)
{
    static long last;
    long step = milliseconds(CLOCK_THREAD_CPUTIME_ID) - last;
    last += step;
    return step < LONGEST_STEP_MS ? step : LONGEST_STEP_MS;
}

static long sleeps_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

FRAME static void act(void)
{
    /* A stall can use up the time before the thread has gone to sleep. */
    if (strcmp(action, "nap") == 0)
        for (long before = sleeps_so_far(); sleeps_so_far() == before;)
            usleep(20000);
    if (strcmp(action, "hang") == 0 && puts("ready") >= 0 && fflush(stdout) == 0)
        pause();
    long length = strcmp(action, "forever") == 0 ? 600000 : 50;
    if (strcmp(action, "spin") == 0 || strcmp(action, "forever") == 0)
        for (long done = 0; done < length; done += progress())
            for (volatile int i = 0; i < 20000; i++)
                continue;
}

FRAME static void first_caller(void)
{
    act();
}

FRAME static int compare(const void *left, const void *right)
{
    act();
    return left != right;
}

FRAME static void handler(int number)
{
    (void)number;
    act();
}

FRAME static void interrupted(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static void use_alternate_stack(void)
{
    enum {
        BYTES = 1 << 18
    };
    if (sigaltstack(&(stack_t){.ss_sp = malloc(BYTES), .ss_size = BYTES}, NULL) < 0)
        exit(1);
}

FRAME static void read_clock(void)
{
    for (long done = 0; done < 100; done += progress())
        for (int i = 0; i < 1000; i++)
            milliseconds(CLOCK_MONOTONIC);
}

/* The function does next to nothing, so that samples also fall in the stub that leads to it. */
FRAME static void call_stub(void)
{
    for (long done = 0; done < 200; done += progress())
        for (int i = 0; i < 20000; i++)
            pthread_testcancel();
}

FRAME static void recurse(long depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        act();
}

/* Its frame is large and mostly untouched, and it can be left only through its frame pointer. */
FRAME WITH_FRAME_POINTER static void roomy(size_t size)
{
    volatile char room[size + 1];
    room[0] = 0;
    act();
    room[size] = room[0];
}

FRAME static void *roomy_thread(void *size)
{
    roomy((size_t)size);
    return NULL;
}

FRAME static void roomy_coroutine(void)
{
    roomy(30000);
}

/* Nothing tells where its stack ends. */
static void run_coroutine(void)
{
#ifdef __GLIBC__
    static char stack[1 << 17];
    static ucontext_t back, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    coroutine.uc_link = &back;
    makecontext(&coroutine, roomy_coroutine, 0);
    swapcontext(&back, &coroutine);
#endif
}

FRAME static void *orphan(void *unused)
{
    act();
    return unused;
}

/* Generated code at a known address, with a frame pointer and no other help, which calls its argument. */
FRAME WITH_FRAME_POINTER static void generate(void)
{
#if defined(__x86_64__)
    /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    /* stp x29, x30, [sp, #-32]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #32; ret */
    static const unsigned code[] = {0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0};
#endif
    char *page = mmap((void *)0x70000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (page == MAP_FAILED)
        exit(1);
    memcpy(page, code, sizeof(code));
    __builtin___clear_cache(page, page + sizeof(code));
    ((void (*)(void (*)(void)))page)(act);
}

FRAME static void load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        exit(1);
    ((void (*)(void (*)(void)))dlsym(library, "enter"))(act);
    dlclose(library);
}

/* Each is a region of its own, as every other page is not executable. */
static void map_code(long count)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page * (size_t)count, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < count; i++)
        if (pages == MAP_FAILED || mprotect(pages + 2 * page * (size_t)i, page, PROT_READ | PROT_EXEC) < 0)
            exit(1);
}

#define MANGLED(function, symbol, callee)                                                                    \
    FRAME static void function(void) __asm__(symbol);                                                        \
    static void function(void)                                                                               \
    {                                                                                                        \
        callee();                                                                                            \
    }

MANGLED(endless, "_RNvC1a1bINvC1a1bFGzzzzzzzzzz_EuE", act)
MANGLED(rust_v0, "_RNvNtCs1FGabcdefgh_4shop4cart5total", endless)
MANGLED(rust_legacy, "_ZN4shop4cart3add17h0123456789abcdefE", rust_v0)
MANGLED(cxx, "_ZN4shop4CartIiE8checkoutERKSs", rust_legacy)

int main(int count, char **words)
{
    if (count < 3)
        return 2;
    action = words[1];
    const char *shape = words[2];
    long number = count > 3 ? strtol(words[3], NULL, 10) : 0;
    pthread_t thread;
    if (strcmp(shape, "plain") == 0 || strcmp(shape, "exec") == 0)
        first_caller();
    if (strcmp(shape, "exec") == 0)
        return execv(words[3], words + 3);
    if (strcmp(shape, "callback") == 0)
        qsort((int[]){2, 1}, 2, sizeof(int), compare);
    if (strcmp(shape, "altstack") == 0)
        use_alternate_stack();
    if (strcmp(shape, "signal") == 0 || strcmp(shape, "altstack") == 0)
        interrupted();
    if (strcmp(shape, "vdso") == 0)
        read_clock();
    if (strcmp(shape, "stub") == 0)
        call_stub();
    if (strcmp(shape, "deep") == 0)
        recurse(number);
    if (strcmp(shape, "roomy") == 0)
        roomy((size_t)number);
    if (strcmp(shape, "roomy_thread") == 0 &&
        pthread_create(&thread, NULL, roomy_thread, (void *)number) == 0)
        pthread_join(thread, NULL);
    if (strcmp(shape, "coroutine") == 0)
        run_coroutine();
    if (strcmp(shape, "jit") == 0)
        generate();
    if (strcmp(shape, "mangled") == 0)
        cxx();
    bool is_crowded = strcmp(shape, "crowded") == 0;
    if (is_crowded)
        map_code(number);
    for (int i = 3 + is_crowded; (is_crowded || strcmp(shape, "plugins") == 0) && i < count; i++)
        load(words[i]);
    if (strcmp(shape, "orphan") == 0 && pthread_create(&thread, NULL, orphan, NULL) == 0)
        pthread_exit(NULL);
    return 0;
}
