#include "core/recorder/process_list.h"

#include <stdlib.h>

int bs_process_list_keep(struct bs_symbolizer *symbolizer, const struct bs_sample_table *table,
                         uint32_t *seen, struct bs_error *error)
{
    for (; *seen < table->parts[BS_LABELS].count; ++*seen) {
        pid_t pid = (pid_t)BS_TABLE_LABELS(table)[*seen + 1].pid;
        if (pid > 0 && bs_symbolizer_keep_images(symbolizer, pid, error) < 0)
            return -1;
    }
    return 0;
}

static int add_text(struct bs_process_list *list, const char *text, size_t *offset, struct bs_error *error)
{
    *offset = list->texts.count;
    return bs_bytes_add_string(&list->texts, text ? text : "", error);
}

int bs_process_list_fill(struct bs_process_list *list, const struct bs_images *images, uint64_t since,
                         struct bs_error *error)
{
    const struct bs_image *image;
    TAILQ_FOREACH(image, &images->list, link)
    {
        const struct bs_invocation *invocation = image->invocation;
        if (!image->is_used || image->is_held || (image->forgotten_at && image->forgotten_at < since))
            continue;
        struct bs_listed_process *listed = BS_PUSH(&list->processes, error);
        if (!listed)
            return -1;
        *listed = (struct bs_listed_process){
            .pid = image->pid, .parent = image->parent, .forked_at = image->forked_at};
        if (add_text(list, invocation->comm, &listed->comm, error) < 0 ||
            add_text(list, invocation->executable, &listed->executable, error) < 0 ||
            add_text(list, invocation->command, &listed->command, error) < 0)
            return -1;
    }
    return 0;
}

void bs_process_list_free(struct bs_process_list *list)
{
    free(list->processes.items);
    free(list->texts.items);
}
