/*
 * An image is one program that one process has run, from a fork or exec until the next. Its address space is
 * soon forgotten, but an image that a recording uses stays for as long as that does.
 *
 * Nothing here fails. What finds no room is left out, and counted.
 */
#ifndef BS_IMAGES_H
#define BS_IMAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/types.h>

struct bs_proc_identity;

/* What an exec began. The processes that are forked from it share it. */
struct bs_invocation {
    unsigned users;
    char comm[16];
    char *executable, *command; /* NULL if not known */
};

struct bs_image {
    TAILQ_ENTRY(bs_image) link;
    pid_t pid, parent;
    uint64_t forked_at;    /* 0 if that was not seen */
    uint64_t forgotten_at; /* its address space, and so it had ended by then; or 0 */
    struct bs_invocation *invocation;
    bool is_used;           /* a sample names its process, or a descendant */
    bool is_held;           /* it is our own code, in a child that is about to exec a command */
    bool awaits_executable; /* which is the first file that an exec maps */
    bool is_of_command;     /* its process is the command, or a descendant */
};

/* Arguments may be passwords, so they are kept only where this says so. */
struct bs_image_options {
    size_t max_bytes;         /* with 0, there are no images */
    pid_t command;            /* it keeps the command lines of this process and its descendants; or 0 */
    bool keeps_command_lines; /* of all */
};

struct bs_images {
    struct bs_image_options options;
    TAILQ_HEAD(, bs_image) list; /* oldest first */
    size_t bytes;
    uint64_t dropped;
};

void bs_images_open(struct bs_images *images, const struct bs_image_options *options);

/* Each gives a new image, or NULL. `parent` and `earlier` may be NULL. */
struct bs_image *bs_images_fork(struct bs_images *images, const struct bs_image *parent, pid_t parent_pid,
                                pid_t pid, uint64_t time);
struct bs_image *bs_images_exec(struct bs_images *images, const struct bs_image *earlier, pid_t pid,
                                const char *comm);
struct bs_image *bs_images_found(struct bs_images *images, const struct bs_image *earlier, pid_t pid,
                                 const struct bs_proc_identity *identity);

/* These take NULL for an image. */
void bs_images_map(struct bs_images *images, struct bs_image *image, const char *path);

/* `bytes` has the first ARGUMENT_BYTES of `size`. */
void bs_images_set_arguments(struct bs_images *images, struct bs_image *image, const char *bytes,
                             size_t size);

/* What /proc said of it was of a later program. */
void bs_images_retract(struct bs_images *images, struct bs_image *image);

/* Its address space is gone. */
void bs_images_release(struct bs_images *images, struct bs_image *image);

/* Frees those that were released before `time`. */
void bs_images_forget(struct bs_images *images, uint64_t time);

#endif
