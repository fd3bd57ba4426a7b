/*
 * Files that root writes, perhaps in a folder that others can write to. A regular file appears whole or
 * not at all; a device or a pipe is written in place; another user's symbolic link is never followed.
 */
#ifndef BS_OUTPUT_H
#define BS_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

struct bs_output_options {
    bool append;     /* add to an existing file, in place */
    bool exclusive;  /* fail with EEXIST rather than replace or follow anything */
    bool keep_old;   /* an existing file becomes NAME.old */
    bool owner_only; /* mode 0600 */
};

struct bs_output;

struct bs_output *bs_output_open(const char *path, struct bs_output_options options, struct bs_error *error);

/* Writes to a copy of a descriptor that is already open. */
struct bs_output *bs_output_adopt(int fd, struct bs_error *error);

int bs_output_write(struct bs_output *output, const char *data, size_t size, struct bs_error *error);

/* Puts the file under its name. It may be repeated, and writing may go on. */
int bs_output_publish(struct bs_output *output, struct bs_error *error);

/* Waits until what was written is on the disk, and so is the name once it is published. */
int bs_output_sync(struct bs_output *output, struct bs_error *error);

/* Asks the kernel to send what was written to the disk now, and does not wait for that. */
void bs_output_start_sync(struct bs_output *output);

bool bs_output_is_terminal(const struct bs_output *output);

/* Whether it is a pipe, a device or a file that was open already, and so has no name of its own. */
bool bs_output_is_stream(const struct bs_output *output);

/* The bytes that may still be written and leave the disk room. UINT64_MAX if it is no regular file. */
uint64_t bs_output_room(const struct bs_output *output);

enum bs_overwrite {
    BS_OVERWRITE_NONE,
    BS_OVERWRITE_FILE, /* it is the output, which is written to or replaced */
    BS_OVERWRITE_OLD,  /* it is NAME.old, which the existing file replaces */
};

/* What the output would do to the regular file at `path`. */
enum bs_overwrite bs_output_overwrites(const struct bs_output *output, const char *path);

/* Whether it is the file or pipe that standard output leads to. A terminal and /dev/null do not count. */
bool bs_output_shares_stdout(const struct bs_output *output);

/* Discards a file that was not published. */
void bs_output_free(struct bs_output *output);

#endif
