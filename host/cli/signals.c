#include "cli/signals.h"

#include <errno.h>
#include <lauxlib.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/eventfd.h>

#include "core/system/wait.h"

/* timeout(1) and sudo deliver one signal twice; a person cannot press the keys again this soon. */
static const double ECHO_SECONDS = 0.25;

static int interrupt_fd = -1;
static volatile sig_atomic_t last_signal;
static _Atomic double first_signal_time;

static void on_signal(int number)
{
    int saved = errno;
    double now = bs_clock_seconds(CLOCK_MONOTONIC);
    if (!last_signal) {
        first_signal_time = now;
    } else if (number == SIGINT && now - first_signal_time > ECHO_SECONDS) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    if (!last_signal || number != SIGINT) {
        last_signal = number;
        eventfd_write(interrupt_fd, 1);
    }
    errno = saved;
}

int cli_catch_signals(lua_State *L)
{
    if (interrupt_fd < 0) {
        interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (interrupt_fd < 0)
            return luaL_error(L, "cannot catch signals: %s", strerror(errno));

        struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, hangup;
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
        /* Under nohup, a hang-up is meant to pass unnoticed. */
        if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
            sigaction(SIGHUP, &action, NULL);
    }
    lua_pushinteger(L, interrupt_fd);
    return 1;
}

int cli_clear_signals(lua_State *L)
{
    eventfd_t count;
    int number = last_signal;
    last_signal = 0;
    eventfd_read(interrupt_fd, &count);
    lua_pushinteger(L, number);
    return number != 0;
}

int cli_spend_ctrl_c(lua_State *L)
{
    eventfd_t count;
    eventfd_read(interrupt_fd, &count);
    bool spent = last_signal == SIGINT;
    if (!spent && last_signal)
        eventfd_write(interrupt_fd, 1);
    lua_pushboolean(L, spent);
    return 1;
}

static struct user_signal {
    int number, fd;
} user_signals[] = {{SIGUSR1, -1}, {SIGUSR2, -1}};

static void on_user_signal(int number)
{
    int saved = errno;
    eventfd_write(user_signals[number == SIGUSR1 ? 0 : 1].fd, 1);
    errno = saved;
}

static struct user_signal *named_signal(lua_State *L)
{
    static const char *const names[] = {"USR1", "USR2", NULL};
    return &user_signals[luaL_checkoption(L, 1, NULL, names)];
}

int cli_catch_user_signal(lua_State *L)
{
    struct user_signal *caught = named_signal(L);
    if (caught->fd < 0) {
        caught->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (caught->fd < 0)
            return luaL_error(L, "cannot catch signals: %s", strerror(errno));
        sigaction(caught->number, &(struct sigaction){.sa_handler = on_user_signal, .sa_flags = SA_RESTART},
                  NULL);
    }
    lua_pushinteger(L, caught->fd);
    return 1;
}

int cli_take_user_signal(lua_State *L)
{
    lua_pushboolean(L, eventfd_read(named_signal(L)->fd, &(eventfd_t){0}) == 0);
    return 1;
}
