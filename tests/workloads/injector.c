// build: -shared -fPIC
/*
 * A library to preload, which makes one step of a process fail, or stops the process after one. A step is a
 * system call or an allocation at one place, which is the program's own C and Lua stack. So a loop's later
 * rounds are no new steps, and a call into a library has one for each kind of system call and one allocation.
 * System calls are caught by the kernel's user dispatch, so those that libc makes for itself count too.
 * That is x86-64's alone. The first thread that a session starts, which does its set-up, has steps too.
 *
 * As a Lua module: the first step between `arm()` and `disarm()` that has never failed does so, with ENOMEM.
 *
 * With INJECTOR_STOP=N: SIGSTOP comes before the Nth turning point. That is a step that changes something
 * which others can see, or that closes a kernel object after new ones were opened. Between two turning points
 * the process only gains objects, so whatever a kill would leave behind there, it leaves at the second one
 * too.
 */
#ifdef __x86_64__
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <luajit-2.1/lauxlib.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    MAX_PLACES = 1 << 13,
    MAX_FRAMES = 48,
    MAX_DESCRIPTORS = 1 << 12,
    RESTORER_BYTES = 16
};

static struct place {
    uint64_t hash;
    int visits, failures;
} places[MAX_PLACES];

static volatile bool is_hunting; /* a step is still to be chosen */
/* The kernel's selector: the thread's system calls are caught. SYSCALL_DISPATCH_FILTER_BLOCK is 1. */
static __thread volatile char armed __attribute__((tls_model("initial-exec")));
static __thread bool is_main_thread __attribute__((tls_model("initial-exec")));
static bool has_armed_thread;
static long steps_to_stop, live_blocks;
static struct dl_find_object program;
static lua_State *lua;
static char failed[256];
static bool is_kernel_object[MAX_DESCRIPTORS], has_gained;

static bool opens_kernel_object(long number, const long *arguments)
{
    if (number != SYS_bpf)
        return number == SYS_perf_event_open;
    return arguments[0] == BPF_MAP_CREATE || arguments[0] == BPF_PROG_LOAD ||
           arguments[0] == BPF_RAW_TRACEPOINT_OPEN || arguments[0] == BPF_LINK_CREATE ||
           arguments[0] == BPF_ENABLE_STATS || arguments[0] == BPF_ITER_CREATE;
}

static bool is_descriptor(long value)
{
    return value >= 0 && value < MAX_DESCRIPTORS;
}

static bool is_turning_point(long number, const long *arguments)
{
    switch (number) {
    case SYS_close:
        return has_gained && is_descriptor(arguments[0]) && is_kernel_object[arguments[0]];
    case SYS_bpf:
        return arguments[0] == BPF_MAP_UPDATE_ELEM || arguments[0] == BPF_MAP_DELETE_ELEM ||
               arguments[0] == BPF_OBJ_PIN;
    case SYS_openat:
        return (arguments[2] & O_ACCMODE) != O_RDONLY;
    case SYS_clone:
    case SYS_sendto:
    case SYS_write:
    case SYS_flock:
    case SYS_mount:
    case SYS_linkat:
    case SYS_renameat:
    case SYS_unlink:
    case SYS_unlinkat:
    case SYS_exit_group:
        return true;
    default:
        return false;
    }
}

static void follow_kernel_objects(long number, const long *arguments, long result)
{
    if (opens_kernel_object(number, arguments) && is_descriptor(result)) {
        is_kernel_object[result] = has_gained = true;
    } else if (number == SYS_close && is_descriptor(arguments[0]) && is_kernel_object[arguments[0]]) {
        is_kernel_object[arguments[0]] = has_gained = false;
    }
}

/* Calls that give back or only ask do not fail, and memory fails in the allocator instead. */
static bool can_fail(long number, const long *arguments)
{
    switch (number) {
    case SYS_mmap:
        return !(arguments[3] & MAP_ANONYMOUS);
    case SYS_write:
        return arguments[2] != sizeof(uint64_t); /* to an eventfd */
    case SYS_brk:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_madvise:
    case SYS_close:
    case SYS_shutdown:
    case SYS_dup3: /* only ever onto a descriptor that is open */
    case SYS_getpid:
    case SYS_gettid:
    case SYS_geteuid:
    case SYS_uname:
    case SYS_futex:
    case SYS_exit:
    case SYS_sigaltstack:
    case SYS_mprotect:
    case SYS_clock_gettime:
    case SYS_rt_sigprocmask:
        return false;
    default:
        return true;
    }
}

static struct place *find_place(long number)
{
    void *frames[MAX_FRAMES];
    uint64_t hash = number + 2;
    for (int depth = backtrace(frames, MAX_FRAMES); depth-- > 0;) {
        if (frames[depth] >= program.dlfo_map_start && frames[depth] < program.dlfo_map_end)
            hash = hash * 1000003 + (uintptr_t)frames[depth];
    }
    lua_Debug frame;
    for (int level = 0;
         lua && is_main_thread && lua_getstack(lua, level, &frame) && lua_getinfo(lua, "l", &frame); level++)
        hash = hash * 1000003 + frame.currentline;
    for (size_t tries = 0; tries < MAX_PLACES; tries++) {
        struct place *place = &places[(hash + tries) % MAX_PLACES];
        if (!place->hash || place->hash == hash) {
            place->hash = hash;
            return place;
        }
    }
    abort();
}

static bool is_chosen(long number, int rounds)
{
    if (!is_hunting)
        return false;
    struct place *place = find_place(number);
    if (++place->visits > rounds || place->visits <= place->failures)
        return false;
    place->failures++;
    is_hunting = !lua && --steps_to_stop != 0;
    return !is_hunting;
}

static void name_failure(const char *what, long number)
{
    lua_Debug frame = {0};
    if (is_main_thread && lua_getstack(lua, 1, &frame))
        lua_getinfo(lua, "Sl", &frame);
    snprintf(failed, sizeof(failed), "%s %ld under %s:%d", what, number, frame.short_src, frame.currentline);
}

static void on_system_call(int signal, siginfo_t *info, void *pointer)
{
    (void)signal;
    ucontext_t *context = pointer;
    greg_t *saved = context->uc_mcontext.gregs;
    const long number = info->si_syscall;
    const long a[] = {saved[REG_RDI], saved[REG_RSI], saved[REG_RDX],
                      saved[REG_R10], saved[REG_R8],  saved[REG_R9]};
    const int before = errno;
    armed = false;

    /* A counter's second round leaves the first to clean up. */
    bool chosen = (lua ? can_fail : is_turning_point)(number, a) &&
                  is_chosen(number == SYS_bpf ? number << 8 | a[0] : number,
                            number == SYS_perf_event_open || !lua ? 2 : 1);
    if (chosen && lua) {
        name_failure(number == SYS_bpf ? "bpf command" : "system call", number == SYS_bpf ? a[0] : number);
        saved[REG_RAX] = -ENOMEM;
    } else {
        if (chosen)
            raise(SIGSTOP);
        long result = syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
        saved[REG_RAX] = result == -1 ? -errno : result;
        follow_kernel_objects(number, a, result);
        if (number == SYS_rt_sigprocmask) /* or the return from here would undo it */
            sigprocmask(SIG_BLOCK, NULL, &context->uc_sigmask);
        /* glibc 2.41 blocks every signal around a fork, and a blocked SIGSYS kills. */
        sigdelset(&context->uc_sigmask, SIGSYS);
    }
    errno = before;
    armed = is_hunting;
}

static void catch_own_calls(void)
{
    struct sigaction action = {.sa_sigaction = on_system_call, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGSYS);
    if (sigaction(SIGSYS, &action, NULL) < 0 || sigaction(SIGSYS, NULL, &action) < 0 ||
        pthread_sigmask(SIG_UNBLOCK, &trap, NULL) != 0 ||
        prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, action.sa_restorer, RESTORER_BYTES, &armed) <
            0) {
        perror("injector");
        abort();
    }
}

static int arm(lua_State *L)
{
    catch_own_calls();
    for (size_t i = 0; i < MAX_PLACES; i++)
        places[i].visits = 0;
    lua = L;
    failed[0] = '\0';
    has_armed_thread = false;
    is_main_thread = is_hunting = true;
    armed = true;
    return 0;
}

/* Gives the step that failed, if there was one left. */
static int disarm(lua_State *L)
{
    is_hunting = false;
    armed = false;
    lua_pushstring(L, failed[0] ? failed : NULL);
    return 1;
}

static int count_blocks(lua_State *L)
{
    lua_pushinteger(L, live_blocks);
    return 1;
}

int luaopen_injector(lua_State *L)
{
    static const luaL_Reg functions[] = {{"arm", arm}, {"disarm", disarm}, {"blocks", count_blocks}, {0}};
    luaL_newlib(L, functions);
    return 1;
}

__attribute__((constructor)) static void begin(void)
{
    void *frame;
    backtrace(&frame, 1);                                   /* the first one loads a library */
    _dl_find_object((void *)getauxval(AT_ENTRY), &program); /* NOLINT(performance-no-int-to-ptr) */
    unsetenv("LD_PRELOAD");
    const char *step = getenv("INJECTOR_STOP");
    if (step) {
        steps_to_stop = strtol(step, NULL, 10);
        arm(NULL);
    }
}

static bool allocation_fails(size_t size)
{
    if (!armed || !lua)
        return false;
    armed = false;
    if (!is_chosen(-1, 1)) {
        armed = is_hunting;
        return false;
    }
    name_failure("allocation of", (long)size);
    errno = ENOMEM;
    return true;
}

#define NEXT(name)                                                                                           \
    static __typeof__(name) *next;                                                                           \
    next = next ? next : (__typeof__(next))dlsym(RTLD_NEXT, #name)

/* No step: it blocks every signal, and its child shares our stack. */
FILE *popen(const char *command, const char *modes)
{
    NEXT(popen);
    const char before = armed;
    armed = false;
    FILE *pipe = next(command, modes);
    armed = before;
    return pipe;
}

static struct {
    void *(*function)(void *);
    void *argument;
} armed_thread;

static void *run_armed(void *unused)
{
    (void)unused;
    void *(*function)(void *) = armed_thread.function;
    void *argument = armed_thread.argument;
    catch_own_calls();
    armed = true;
    void *result = function(argument);
    armed = false;
    return result;
}

/* One step as a whole, since a system call that starts a thread cannot be made from a signal handler. */
int pthread_create(pthread_t *newthread, const pthread_attr_t *attr, void *(*start_routine)(void *),
                   void *arg)
{
    NEXT(pthread_create);
    if (allocation_fails(0))
        return ENOMEM;
    const char before = armed;
    armed = false;
    if (before && !has_armed_thread) {
        has_armed_thread = true;
        armed_thread = (__typeof__(armed_thread)){start_routine, arg};
        start_routine = run_armed;
    }
    int code = next(newthread, attr, start_routine, arg);
    armed = before;
    return code;
}

/* Nor can this one. It starts a reader process, which takes over the thread's storage, so the steps end here.
 */
int clone(int (*fn)(void *), void *child_stack, int flags, void *arg, ...)
{
    NEXT(clone);
    armed = false;
    return next(fn, child_stack, flags, arg);
}

/* Behind our malloc, LeakSanitizer would take the loader's own blocks for leaks. */
int __lsan_is_turned_off(void) /* NOLINT(bugprone-reserved-identifier) */
{
    return 1;
}

static void *counted(void *block)
{
    __atomic_add_fetch(&live_blocks, block != NULL, __ATOMIC_RELAXED);
    return block;
}

void *malloc(size_t size)
{
    NEXT(malloc);
    return allocation_fails(size) ? NULL : counted(next(size));
}

void *calloc(size_t nmemb, size_t size)
{
    NEXT(calloc);
    return allocation_fails(size) ? NULL : counted(next(nmemb, size));
}

void *realloc(void *ptr, size_t size)
{
    NEXT(realloc);
    if (size && allocation_fails(size))
        return NULL;
    __atomic_sub_fetch(&live_blocks, ptr && !size, __ATOMIC_RELAXED);
    return ptr ? next(ptr, size) : counted(next(ptr, size));
}

void free(void *ptr)
{
    /* dlsym frees the message of an earlier look-up. */
    static volatile bool looking;
    static __typeof__(free) *next;
    if (!next && looking)
        return;
    looking = true;
    next = next ? next : (__typeof__(next))dlsym(RTLD_NEXT, "free");
    __atomic_sub_fetch(&live_blocks, ptr != NULL, __ATOMIC_RELAXED);
    next(ptr);
}
#endif
