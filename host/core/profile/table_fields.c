#include "core/profile/table_fields.h"

#include <ctype.h>
#include <string.h>

const char *const bs_frame_kind_names[BS_FRAME_KINDS] = {
    [BS_FRAME_USER] = "user",
    [BS_FRAME_KERNEL] = "kernel",
    [BS_FRAME_BPF] = "bpf",
    [BS_FRAME_MARK] = "marker",
};

const char *const bs_label_state_names[BS_LABEL_STATES + 1] = {
    NULL, "running", "preempted", "queued", "sleeping", "uninterruptible",
};

enum bs_frame_kind bs_guess_frame_kind(const char *name, uint64_t address, const char *path)
{
    static const char BPF[] = "bpf_prog_", KERNEL[] = "[kernel";
    if (strncmp(name, BPF, strlen(BPF)) == 0 && isxdigit((unsigned char)name[strlen(BPF)]))
        return BS_FRAME_BPF;
    bool is_in_kernel_image = path && strncmp(path, KERNEL, strlen(KERNEL)) == 0;
    return address >> 56 == 0xff || is_in_kernel_image ? BS_FRAME_KERNEL : BS_FRAME_USER;
}

static uint32_t *place_of(struct bs_table_labels *labels, enum bs_label_id which)
{
    uint32_t *places[] = {&labels->pid, &labels->tid, &labels->waker_pid, &labels->waker_tid};
    return places[which];
}

bool bs_labels_get_id(struct bs_table_labels labels, enum bs_label_id which, int64_t *id)
{
    bool is_negated = labels.flags & BS_NEGATED_ID << which;
    int64_t stored = *place_of(&labels, which);
    *id = is_negated ? -stored : stored;
    return stored || is_negated;
}

void bs_labels_set_id(struct bs_table_labels *labels, enum bs_label_id which, int64_t id)
{
    if (id > UINT32_MAX || id < -(int64_t)UINT32_MAX)
        return;
    uint32_t negated = BS_NEGATED_ID << which;
    *place_of(labels, which) = id > 0 ? id : -id;
    labels->flags = id > 0 ? labels->flags & ~negated : labels->flags | negated;
}
