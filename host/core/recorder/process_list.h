/* The processes that a recording's samples name, with their executables, parents and command lines. */
#ifndef BS_PROCESS_LIST_H
#define BS_PROCESS_LIST_H

#include "core/profile/sample_table.h"
#include "core/system/files.h"
#include "core/unwind/symbolizer.h"

/* As bs_image. The texts are offsets in the list's `texts`, and are empty where they are not known. */
struct bs_listed_process {
    pid_t pid, parent;
    uint64_t forked_at;
    size_t comm, executable, command;
};

/* A zeroed value is empty. */
struct bs_process_list {
    BS_ARRAY(struct bs_listed_process) processes;
    bs_bytes texts;
};

/* Has the symbolizer keep the processes of the table's labels after the first `*seen`, which it advances. */
int bs_process_list_keep(struct bs_symbolizer *symbolizer, const struct bs_sample_table *table,
                         uint32_t *seen, struct bs_error *error);

/* Copies those that were kept, unless they are known to have ended before `since`. */
int bs_process_list_fill(struct bs_process_list *list, const struct bs_images *images, uint64_t since,
                         struct bs_error *error);
void bs_process_list_free(struct bs_process_list *list);

#endif
