/* Opens files that other users control, in the file system as their processes see it. */
#ifndef BS_PROCESS_ROOT_H
#define BS_PROCESS_ROOT_H

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

/* A process's root folder, counted. NULL stands for our own. */
struct bs_process_root;

/* The root of thread `tid` replaces `*root`, which stays if the thread has gone. */
void bs_process_root_update(struct bs_process_root **root, pid_t tid);
struct bs_process_root *bs_process_root_open(const char *folder); /* NULL with errno set */
struct bs_process_root *bs_process_root_share(struct bs_process_root *root);
void bs_process_root_release(struct bs_process_root *root);
uid_t bs_process_root_owner(const struct bs_process_root *root);

enum bs_links {
    BS_FOLLOW_LINKS,
    BS_REFUSE_LINK
};

/*
 * A descriptor for reading a regular file that is not empty, or -1. Nothing else is ever opened, so that a
 * FIFO cannot block and a device cannot act. Symbolic links do not lead out of a root that is not ours.
 */
int bs_process_root_open_file(const struct bs_process_root *root, const char *path, enum bs_links links,
                              struct stat *status);

#endif
