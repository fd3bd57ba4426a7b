/*
 * Usage: embedder THREADS CODE [MODULE]. Runs Lua in that many states at once, each in a thread, with its
 * number as `...`. Prints what each returns, and fails if a signal's action or a thread's mask or nice value
 * has changed, or if closing the states leaves a descriptor, a thread or a child process.
 *
 * With MODULE, the path of bpfscript.so, each thread loads that, and unloads it before it closes its state.
 */
#include <bpfscript.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_THREADS = 8,
    SIGNALS = 32
};

struct worker {
    pthread_t thread;
    int number;
    const char *code, *module;
    char result[4096];
};

static pthread_barrier_t ready, barrier;

/* Lua calls this to wait for the other states, so that what follows happens side by side. */
static int meet(lua_State *L)
{
    (void)L;
    pthread_barrier_wait(&barrier);
    return 0;
}

static int serve(lua_State *L)
{
    bpfscript_span_begin(luaL_checkstring(L, 1));
    usleep(20000);
    bpfscript_span_end();
    return 0;
}

static void expect(int holds, const char *complaint)
{
    if (!holds) {
        puts(complaint);
        exit(1);
    }
}

static void expect_plain_signals(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < SIGNALS; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        if (action.sa_handler != SIG_DFL || sigismember(&blocked, number)) {
            printf("signal %d was changed\n", number);
            exit(1);
        }
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_barrier_wait(&ready);
    int nice = getpriority(PRIO_PROCESS, 0);
    void *module = worker->module ? dlopen(worker->module, RTLD_NOW) : NULL;
    expect(module || !worker->module, "the module cannot be loaded");
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "meet", meet);
    lua_register(L, "serve", serve);
    lua_pushcfunction(L, module ? (lua_CFunction)dlsym(module, "luaopen_bpfscript") : luaopen_bpfscript);
    lua_call(L, 0, 0);
    int failed = luaL_loadstring(L, worker->code);
    lua_pushinteger(L, worker->number);
    if (failed || lua_pcall(L, 1, 1, 0)) {
        luaL_callmeta(L, -1, "__tostring");
        fprintf(stderr, "%s\n", lua_tostring(L, failed ? -2 : -1));
        exit(1);
    }
    snprintf(worker->result, sizeof(worker->result), "%s", lua_tostring(L, -1));
    expect_plain_signals();
    expect(getpriority(PRIO_PROCESS, 0) == nice, "the nice value was changed");
    if (module)
        dlclose(module);
    lua_close(L);
    return NULL;
}

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static int thread_count(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *entry; tasks && (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    if (tasks)
        closedir(tasks);
    return count;
}

/* A thread that has been joined may still be listed for a moment. */
static void expect_one_thread(void)
{
    for (int tries = 0; tries < 3000 && thread_count() != 1; tries++)
        usleep(10000);
    expect(thread_count() == 1, "a thread is left");
}

int main(int argc, char **argv)
{
    static struct worker workers[MOST_THREADS];
    long count = argc == 3 || argc == 4 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MOST_THREADS)
        return 2;
    for (int number = 1; number < SIGNALS; number++)
        signal(number, SIG_DFL);
    int descriptors = open_descriptors();
    pthread_barrier_init(&ready, NULL, count + 1);
    pthread_barrier_init(&barrier, NULL, count);
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.number = i + 1, .code = argv[2], .module = argv[3]};
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }
    /* So a signal that Lua's threads block can go only to a thread of the library. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_barrier_wait(&ready);
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        puts(workers[i].result);
    }
    expect_one_thread();
    expect(waitpid(-1, NULL, WNOHANG | __WALL) < 0, "a child process is left");
    return open_descriptors() == descriptors ? 0 : 3;
}
