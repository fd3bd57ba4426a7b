#include "core/system/terminal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

struct bs_keyboard {
    struct termios saved;
};

bool bs_terminal_present(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static struct winsize screen_size(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return size;
}

int bs_terminal_columns(void)
{
    return screen_size().ws_col;
}

void bs_terminal_size(int *columns, int *rows)
{
    struct winsize size = screen_size();
    *columns = size.ws_col ? size.ws_col : 80;
    *rows = size.ws_row ? size.ws_row : 24;
}

ssize_t bs_terminal_read(char *bytes, size_t size, struct bs_error *error)
{
    ssize_t length = TEMP_FAILURE_RETRY(read(STDIN_FILENO, bytes, size));
    if (length >= 0)
        return length;
    return errno == EIO ? 0 : bs_fail_errno(error, errno, "cannot read standard input");
}

void bs_terminal_suspend(void)
{
    killpg(getpgrp(), SIGTSTP);
}

struct bs_keyboard *bs_keyboard_take(struct bs_error *error)
{
    struct bs_keyboard *keyboard = malloc(sizeof(*keyboard));
    if (!keyboard) {
        bs_fail_memory(error);
        return NULL;
    }
    if (tcgetattr(STDIN_FILENO, &keyboard->saved) == 0) {
        struct termios raw = keyboard->saved;
        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ISIG | IEXTEN);
        raw.c_cc[VMIN] = 1;
        raw.c_cc[VTIME] = 0;
        if (tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0)
            return keyboard;
    }
    bs_fail_errno(error, errno, "cannot set up the terminal");
    free(keyboard);
    return NULL;
}

void bs_keyboard_release(struct bs_keyboard *keyboard)
{
    tcsetattr(STDIN_FILENO, TCSADRAIN, &keyboard->saved);
    free(keyboard);
}
