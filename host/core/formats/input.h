/*
 * Reads a profile's file a piece at a time, unpacks it if it is gzipped, and holds it to the limits that
 * docs/recording-format.md states. Errors are worded to follow the file's name, except those of opening it.
 */
#ifndef BS_INPUT_H
#define BS_INPUT_H

#include <stdint.h>

#include "core/base/error.h"
#include "core/formats/wire.h"

struct bs_input;

/* A FIFO that has no writer is empty rather than a reason to wait. */
struct bs_input *bs_input_open(const char *path, struct bs_error *error);
struct bs_input *bs_input_open_bytes(const char *bytes, size_t size, struct bs_error *error);
void bs_input_free(struct bs_input *input);

/* Shows at least `wanted` bytes, or all that are left. They stay until the next call of this function. */
int bs_input_peek(struct bs_input *input, size_t wanted, struct bs_wire *bytes, struct bs_error *error);

/* Passes over bytes that were shown. */
void bs_input_consume(struct bs_input *input, size_t size);

/* What comes from a pipe is kept in memory for this, until the last time. */
int bs_input_rewind(struct bs_input *input, bool is_last_time, struct bs_error *error);

/*
 * After the next rewind, the input ends with the last gzip member that has been read whole. Returns false,
 * and does nothing, if there is none or if nothing follows it.
 */
bool bs_input_drop_last_member(struct bs_input *input);
void bs_input_restore_last_member(struct bs_input *input);

/* Fails if a file of this size may not hold so much. A few bytes can stand for a deep stack. */
int bs_input_check_limits(const struct bs_input *input, uint64_t stacks, uint64_t frames,
                          struct bs_error *error);

/* The same for the text of its frames, labels and long waits, and for the comments and other fields of its
 * header. */
int bs_input_check_text(const struct bs_input *input, uint64_t bytes, struct bs_error *error);
int bs_input_check_header(const struct bs_input *input, uint64_t bytes, struct bs_error *error);

#endif
