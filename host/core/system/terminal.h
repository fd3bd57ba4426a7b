/* The keyboard on standard input and the screen on standard output. */
#ifndef BS_TERMINAL_H
#define BS_TERMINAL_H

#include <stdbool.h>
#include <sys/types.h>

#include "core/base/error.h"

struct bs_keyboard;

/* Whether both are a terminal. */
bool bs_terminal_present(void);

/* 80 by 24 where the terminal does not say. */
void bs_terminal_size(int *columns, int *rows);

/* Of the screen; 0 if standard output is no terminal, or that does not say. */
int bs_terminal_columns(void);

/* What standard input has now, which need not be a terminal; 0 at its end or after a hang-up. */
ssize_t bs_terminal_read(char *bytes, size_t size, struct bs_error *error);

/* Does what Ctrl-Z would have done, and returns when the job is continued. */
void bs_terminal_suspend(void);

/* Until it is released, keys arrive one by one and unechoed, Ctrl-C and Ctrl-Z among them. */
struct bs_keyboard *bs_keyboard_take(struct bs_error *error);
void bs_keyboard_release(struct bs_keyboard *keyboard);

#endif
