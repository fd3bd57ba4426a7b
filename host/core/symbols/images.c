#include "core/symbols/images.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/symbols/proc.h"
#include "core/system/clock.h"

void bs_images_open(struct bs_images *images, const struct bs_image_options *options)
{
    images->options = *options;
    TAILQ_INIT(&images->list);
}

static void *allocate(struct bs_images *images, size_t size)
{
    void *block = images->bytes + size <= images->options.max_bytes ? calloc(1, size) : NULL;
    images->bytes += block ? size : 0;
    images->dropped += !block;
    return block;
}

static void give_back(struct bs_images *images, void *block, size_t size)
{
    images->bytes -= size;
    free(block);
}

/* `text` may be NULL. */
static void set_text(struct bs_images *images, char **place, const char *text)
{
    if (*place)
        give_back(images, *place, strlen(*place) + 1);
    size_t size = text && *text ? strlen(text) + 1 : 0;
    if ((*place = size ? allocate(images, size) : NULL))
        memcpy(*place, text, size);
}

static void clear_invocation(struct bs_images *images, struct bs_invocation *invocation)
{
    invocation->comm[0] = '\0';
    set_text(images, &invocation->executable, NULL);
    set_text(images, &invocation->command, NULL);
}

static void drop(struct bs_images *images, struct bs_image *image)
{
    if (--image->invocation->users == 0) {
        clear_invocation(images, image->invocation);
        give_back(images, image->invocation, sizeof(*image->invocation));
    }
    TAILQ_REMOVE(&images->list, image, link);
    give_back(images, image, sizeof(*image));
}

/* Without an invocation, it gets an empty one. */
static struct bs_image *add(struct bs_images *images, struct bs_image fields)
{
    struct bs_image *image = allocate(images, sizeof(*image));
    if (!image)
        return NULL;
    if (!fields.invocation && !(fields.invocation = allocate(images, sizeof(*fields.invocation)))) {
        give_back(images, image, sizeof(*image));
        return NULL;
    }
    *image = fields;
    image->invocation->users++;
    image->is_of_command |= image->pid == images->options.command;
    TAILQ_INSERT_TAIL(&images->list, image, link);
    return image;
}

struct bs_image *bs_images_fork(struct bs_images *images, const struct bs_image *parent, pid_t parent_pid,
                                pid_t pid, uint64_t time)
{
    return add(images, (struct bs_image){.pid = pid,
                                         .parent = parent_pid,
                                         .forked_at = time,
                                         .invocation = parent ? parent->invocation : NULL,
                                         .is_of_command = parent && parent->is_of_command});
}

static struct bs_image *add_next(struct bs_images *images, const struct bs_image *earlier, pid_t pid,
                                 const char *comm)
{
    struct bs_image fields = {.pid = pid};
    if (earlier) {
        fields.parent = earlier->parent;
        fields.forked_at = earlier->forked_at;
        fields.is_used = earlier->is_used;
        fields.is_of_command = earlier->is_of_command;
    }
    struct bs_image *image = add(images, fields);
    if (image)
        snprintf(image->invocation->comm, sizeof(image->invocation->comm), "%s", comm);
    return image;
}

struct bs_image *bs_images_exec(struct bs_images *images, const struct bs_image *earlier, pid_t pid,
                                const char *comm)
{
    struct bs_image *image = add_next(images, earlier, pid, comm);
    if (image)
        image->awaits_executable = true;
    return image;
}

struct bs_image *bs_images_found(struct bs_images *images, const struct bs_image *earlier, pid_t pid,
                                 const struct bs_proc_identity *identity)
{
    struct bs_image *image = identity->comm[0] ? add_next(images, earlier, pid, identity->comm) : NULL;
    if (!image)
        return NULL;
    image->parent = image->parent ? image->parent : identity->parent;
    image->is_of_command |= identity->is_of_command;
    set_text(images, &image->invocation->executable, identity->executable);
    bs_images_set_arguments(images, image, identity->arguments, identity->argument_size);
    return image;
}

void bs_images_map(struct bs_images *images, struct bs_image *image, const char *path)
{
    if (!image || !image->awaits_executable || path[0] != '/')
        return;
    image->awaits_executable = false;
    set_text(images, &image->invocation->executable, path);
}

void bs_images_set_arguments(struct bs_images *images, struct bs_image *image, const char *bytes, size_t size)
{
    if (!image || !(image->is_of_command || images->options.keeps_command_lines))
        return;
    char text[ARGUMENT_BYTES + sizeof("...")];
    size_t length = MIN(size, ARGUMENT_BYTES);
    while (length && !bytes[length - 1])
        length--;
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(bytes[i] ? bytes[i] : ' ');
    snprintf(text + length, sizeof("..."), "%s", size > ARGUMENT_BYTES && length ? "..." : "");
    set_text(images, &image->invocation->command, text);
}

void bs_images_retract(struct bs_images *images, struct bs_image *image)
{
    if (image)
        clear_invocation(images, image->invocation);
}

void bs_images_release(struct bs_images *images, struct bs_image *image)
{
    if (image && image->is_used)
        image->forgotten_at = bs_kernel_now();
    else if (image)
        drop(images, image);
}

void bs_images_forget(struct bs_images *images, uint64_t time)
{
    for (struct bs_image *image = TAILQ_FIRST(&images->list), *next; image; image = next) {
        next = TAILQ_NEXT(image, link);
        if (image->forgotten_at && image->forgotten_at < time)
            drop(images, image);
    }
}
