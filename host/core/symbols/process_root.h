/*
 * Opens files that other users control, in the file system as their processes see it. Each function that
 * takes a path or a descriptor can block for good, so it belongs in a request's `run`.
 */
#ifndef BS_PROCESS_ROOT_H
#define BS_PROCESS_ROOT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* A process's root folder. A NULL pointer stands for our own, and so does a value whose `fd` is -1. */
struct bs_process_root {
    int fd; /* with O_PATH */
    uint64_t mount, inode;
    uid_t owner;
    unsigned users; /* of one on the heap */
};

#define BS_OUR_ROOT ((struct bs_process_root){.fd = -1})

/* Fails with errno. */
int bs_process_root_open(struct bs_process_root *root, const char *folder);

/*
 * Puts the root of thread `tid` in `*root`, unless it is there already or the thread has gone. Says whether
 * it did. The descriptor that it replaces stays open.
 */
bool bs_process_root_update(struct bs_process_root *root, pid_t tid);

/* A counted copy that takes over the descriptor. NULL for our own root, or for want of memory. */
struct bs_process_root *bs_process_root_keep(struct bs_process_root root);
struct bs_process_root *bs_process_root_share(struct bs_process_root *root); /* takes NULL */
void bs_process_root_release(struct bs_process_root *root);                  /* takes NULL */

enum bs_links {
    BS_FOLLOW_LINKS,
    BS_REFUSE_LINK
};

/*
 * A *handle*, which is a descriptor with O_PATH; or -1. Unlike other descriptors, it can be held and closed
 * without a word to the file's server. Symbolic links do not lead out of a root that is not ours.
 */
int bs_process_root_find(const struct bs_process_root *root, const char *path, enum bs_links links);

/*
 * A descriptor for reading the file of a handle, or -1. Only a regular file that is not empty is ever opened,
 * so that a FIFO cannot block and a device cannot act.
 */
int bs_handle_open(int handle, struct stat *status);

/* A handle of an open file, or -1. */
int bs_handle_of(int fd);

/* Both steps. */
int bs_process_root_open_file(const struct bs_process_root *root, const char *path, enum bs_links links,
                              struct stat *status);

#endif
