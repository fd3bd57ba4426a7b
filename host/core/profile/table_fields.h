/* What the numbers in a sample table's frames and labels stand for. */
#ifndef BS_TABLE_FIELDS_H
#define BS_TABLE_FIELDS_H

#include "core/profile/sample_table.h"
#include "core/symbols/frame.h"

enum {
    BS_FRAME_KINDS = BS_FRAME_MARK + 1,
    BS_LABEL_RUNNING = 1, /* the first state */
    BS_LABEL_STATES = 5,
};

extern const char *const bs_frame_kind_names[BS_FRAME_KINDS];
extern const char *const bs_label_state_names[BS_LABEL_STATES + 1]; /* NULL for 0 */

/* For the files of other tools, which do not say. `path` is the mapped file's, or NULL. */
enum bs_frame_kind bs_guess_frame_kind(const char *name, uint64_t address, const char *path);

/*
 * An id of 0 in the labels is none. Other tools do give ids of 0 and below, so those are stored negated, with
 * a flag. The id of a thread follows that of its process here.
 */
enum bs_label_id {
    BS_LABEL_PID,
    BS_LABEL_TID,
    BS_LABEL_WAKER_PID,
    BS_LABEL_WAKER_TID,
};

bool bs_labels_get_id(struct bs_table_labels labels, enum bs_label_id which, int64_t *id);

/* An id that does not fit in 32 bits is passed over. */
void bs_labels_set_id(struct bs_table_labels *labels, enum bs_label_id which, int64_t id);

static inline struct bs_table_labels bs_labels_of(const struct bs_sample_table *table, uint32_t id)
{
    return id ? BS_TABLE_LABELS(table)[id] : (struct bs_table_labels){0};
}

#endif
