/*
 * Calls functions in ways whose counts and costs are known: calls MODE [COUNT] [ARGUMENT...].
 * Before the first mode, "wait" prints "ready" and waits for SIGUSR1. Some modes print what they measured.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* The compiler may assume nothing of a weak function, so each stays a real call. */
#define PROBED __attribute__((weak, noinline))
#define KEEP() __asm__ volatile("" ::: "memory")

enum {
    PAGE = 4096,
    STACK_BYTES = 1 << 16
};

static long count;
static char **words;

static int64_t clock_of(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

PROBED void empty(void)
{
    KEEP();
}

PROBED long takes(long number, const char *name, uint64_t wide)
{
    __asm__ volatile("" : : "r"(name), "r"(wide) : "memory");
    return number % 3 == 0 ? -1 : number;
}

/* Returns how long it really took, which is more if it was preempted. */
PROBED int64_t spins(int64_t nanoseconds)
{
    int64_t start = clock_of(CLOCK_MONOTONIC), now;
    while ((now = clock_of(CLOCK_MONOTONIC)) < start + nanoseconds)
        ;
    return now - start;
}

PROBED void asks_libc(void)
{
    sched_getcpu();
    KEEP();
}

PROBED void loops(long rounds)
{
    while (rounds-- > 0)
        KEEP();
}

PROBED long recurses(long depth)
{
    long below = depth > 1 ? recurses(depth - 1) : 0;
    KEEP();
    return below + 1;
}

/* Touches new pages on each CPU in turn, and sleeps between them. */
PROBED void wanders(char *pages, long page_count, const cpu_set_t *allowed)
{
    for (long page = 0, cpu = 0; page < page_count; page++) {
        do
            cpu = (cpu + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(cpu, allowed));
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof(one), &one);
        usleep(2000);
        pages[page * PAGE] = 1;
    }
    KEEP();
}

static jmp_buf escape;

PROBED void may_escape(long number)
{
    if (number % 2)
        longjmp(escape, 1);
    KEEP();
}

static ucontext_t contexts[3];

PROBED long yields(long self)
{
    swapcontext(&contexts[self], &contexts[3 - self]);
    KEEP();
    return self * 10;
}

static void coroutine(int self)
{
    for (long i = 0; i < count; i++)
        yields(self);
}

static void run_empty(void)
{
    for (long i = 0; i < count; i++)
        empty();
}

static void run_takes(void)
{
    char names[2][8] = {"even", "odd"};
    for (long i = 0; i < count; i++)
        takes(i, names[i % 2], UINT64_MAX - i % 2);
}

static void run_text(void)
{
    for (char **word = words; *word; word++)
        takes(1, *word, 0);
    takes(1, NULL, 0);
    takes(1, (const char *)PAGE, 0); /* NOLINT(performance-no-int-to-ptr) */
}

static void run_spins(void)
{
    int64_t total = 0;
    for (long i = 0; i < count; i++)
        total += spins(atol(words[0]));
    printf("%lld\n", (long long)total);
}

static void run_loops(void)
{
    for (long i = 0; i < count; i++)
        loops(atol(words[0]));
}

static void run_recurses(void)
{
    recurses(count);
}

static void run_wanders(void)
{
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    char *pages = mmap(NULL, (count + 1) * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, (count + 1) * PAGE, MADV_NOHUGEPAGE);
    wanders(pages + count * PAGE, 1, &allowed);
    int64_t wall = clock_of(CLOCK_MONOTONIC);
    wanders(pages, count, &allowed);
    printf("%lld\n", (long long)(clock_of(CLOCK_MONOTONIC) - wall));
}

static void run_escapes(void)
{
    for (volatile long i = 0; i < count; i++)
        if (!setjmp(escape))
            may_escape(i);
}

static void run_coroutines(void)
{
    static char stacks[3][STACK_BYTES];
    for (int self = 1; self <= 2; self++) {
        getcontext(&contexts[self]);
        contexts[self].uc_stack = (stack_t){.ss_sp = stacks[self], .ss_size = STACK_BYTES};
        contexts[self].uc_link = &contexts[self == 1 ? 2 : 0];
        makecontext(&contexts[self], (void (*)(void))coroutine, 1, self);
    }
    swapcontext(&contexts[0], &contexts[1]);
}

static void *in_thread(void *unused)
{
    run_empty();
    return unused;
}

/* The main thread, another thread and a child process each make COUNT calls. */
static void run_family(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        run_empty();
        _exit(0);
    }
    wait(NULL);
    run_empty();
}

static void run_library(void)
{
    for (long i = 0; i < count; i++)
        getppid();
}

/* Each call has another argument. */
static void run_numbers(void)
{
    for (long i = 0; i < count; i++)
        syscall(SYS_getpgid, i);
}

/* Prints the nanoseconds that the calls of one of the functions above took. */
static void run_timed(void)
{
    int64_t start = clock_of(CLOCK_MONOTONIC);
    if (strcmp(words[0], "library") == 0)
        run_library();
    else if (strcmp(words[0], "empty") == 0)
        run_empty();
    else if (strcmp(words[0], "asks_libc") == 0)
        for (long i = 0; i < count; i++)
            asks_libc();
    else
        for (long i = 0; i < count; i++)
            spins(0);
    printf("%lld\n", (long long)(clock_of(CLOCK_MONOTONIC) - start));
}

/* The child goes on calling until its parent is killed. */
static void run_library_child(void)
{
    pid_t parent = getpid();
    if (fork() > 0)
        pause();
    while (getppid() == parent)
        usleep(1000);
}

static void *poll_parent(void *unused)
{
    for (pid_t parent = getppid(); getppid() == parent;)
        usleep(1000);
    return unused;
}

/* The first thread ends, and another goes on calling. */
static void run_library_orphan(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, poll_parent, NULL);
    syscall(SYS_exit, 0);
}

static void run_library_forever(void)
{
    poll_parent(NULL);
}

static void *exec_self(void *unused)
{
    execl("/proc/self/exe", "calls", "library-forever", "0", NULL);
    return unused;
}

static void run_library_exec(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exec_self, NULL);
    pthread_join(thread, NULL);
}

/* Reads each file to its end, COUNT bytes at a time, and then other kinds of descriptors once. */
static void run_reads(void)
{
    static char buffer[PAGE];
    for (char **word = words; *word; word++) {
        int fd = open(*word, O_RDONLY);
        while (read(fd, buffer, count) > 0)
            ;
        close(fd);
    }
    int ends[4];
    if (pipe(ends) < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends + 2) < 0 ||
        write(ends[1], "12345", 5) < 0 || write(ends[3], "123", 3) < 0)
        exit(1);
    const int others[] = {ends[0],
                          ends[2],
                          eventfd(1, 0),
                          999,
                          open("/proc/self/ns/net", O_RDONLY),
                          (int)syscall(SYS_pidfd_open, getpid(), 0)};
    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
        syscall(SYS_read, others[i], buffer, 8);
}

/*
 * The path is in a page of a file that nothing has touched, so a probe cannot read it before the call does.
 * With a second word, it is executed.
 */
static void run_cold_path(void)
{
    const char *path = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(words[0], O_RDONLY), 0);
    if (words[1])
        syscall(SYS_execve, path, words, words);
    else
        syscall(SYS_faccessat, AT_FDCWD, path, F_OK);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"empty", run_empty},
        {"takes", run_takes},
        {"text", run_text},
        {"spins", run_spins},
        {"loops", run_loops},
        {"recurses", run_recurses},
        {"wanders", run_wanders},
        {"escapes", run_escapes},
        {"coroutines", run_coroutines},
        {"family", run_family},
        {"library", run_library},
        {"library-child", run_library_child},
        {"reads", run_reads},
        {"cold-path", run_cold_path},
        {"numbers", run_numbers},
        {"timed", run_timed},
        {"library-orphan", run_library_orphan},
        {"library-forever", run_library_forever},
        {"library-exec", run_library_exec},
    };
    if (argc > 1 && strcmp(argv[1], "wait") == 0) {
        sigset_t go;
        sigemptyset(&go);
        sigaddset(&go, SIGUSR1);
        sigprocmask(SIG_BLOCK, &go, NULL);
        puts("ready");
        fflush(stdout);
        sigwaitinfo(&go, NULL);
        argc--;
        argv++;
    }
    for (size_t i = 0; argc > 2 && i < sizeof(modes) / sizeof(*modes); i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            count = atol(argv[2]);
            words = argv + 3;
            modes[i].run();
            return 0;
        }
    }
    return 2;
}
