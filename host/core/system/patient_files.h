/* Looks at files that may never answer, in a reader process. Each function gives 1 for yes, 0 or -1. */
#ifndef BS_PATIENT_FILES_H
#define BS_PATIENT_FILES_H

#include "core/system/readers.h"

/* Whether `path` is known in time to lead to a regular file. */
int bs_is_file_in_time(struct bs_readers *readers, const char *path, struct bs_error *error);

/* Whether reading from `path` blocks. One that fails at once does not. */
int bs_read_blocks(struct bs_readers *readers, const char *path, struct bs_error *error);

/*
 * Like those two, for work that cannot go on without the answer, and so waits some seconds for it. The first
 * asks the file system of `path`, and the second reads from it. A failure is an answer too.
 */
int bs_file_system_answers(struct bs_readers *readers, const char *path, struct bs_error *error);
int bs_read_answers(struct bs_readers *readers, const char *path, struct bs_error *error);

#endif
