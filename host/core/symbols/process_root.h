/* Opening files that other users control, in the file system as their processes see it. */
#ifndef BS_FOREIGN_H
#define BS_FOREIGN_H

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

/* A process's root folder, counted. NULL stands for our own. */
struct bs_root;

/* The root of thread `tid` replaces `*root`, which stays if the thread has gone. */
void bs_root_update(struct bs_root **root, pid_t tid);
struct bs_root *bs_root_open(const char *folder); /* NULL with errno set */
struct bs_root *bs_root_share(struct bs_root *root);
void bs_root_release(struct bs_root *root);
uid_t bs_root_owner(const struct bs_root *root);

enum bs_links {
    BS_FOLLOW_LINKS,
    BS_REFUSE_LINK
};

/*
 * A descriptor for reading a regular file that is not empty, or -1. Nothing else is ever opened, so that a
 * FIFO cannot block and a device cannot act. Symbolic links do not lead out of a root that is not ours.
 */
int bs_open_foreign(const struct bs_root *root, const char *path, enum bs_links links, struct stat *status);

#endif
