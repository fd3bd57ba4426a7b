/* The cause of a wait as a profile has it: one line of text, and the thread that the text names. */
#ifndef BS_OFFCPU_WAIT_CAUSE_H
#define BS_OFFCPU_WAIT_CAUSE_H

#include "core/recorder/stack_table.h"

/* Zeroed where it is not known. `text` is a string of the stack table. It has no padding. */
struct bs_cause {
    uint32_t text, holder_pid, holder_tid;
};

/* A wait is blocked and then queued, or it is runnable throughout. */
struct bs_causes {
    struct bs_cause blocked, runnable;
};

/* Takes from `other` each cause that `causes` lacks. */
void bs_causes_fill(struct bs_causes *causes, const struct bs_causes *other);

/* For the renewal of the stack table. */
void bs_cause_carry_over(struct bs_cause *cause, struct bs_table_copy *copy);
void bs_causes_carry_over(struct bs_causes *causes, struct bs_table_copy *copy);

/* A cause has '?' for each control character. */
static inline char bs_cause_character(char byte)
{
    return (char)((unsigned char)byte < ' ' || byte == '\x7f' ? '?' : byte);
}

void bs_cause_replace_controls(char *text);

/* Interns a text, after replacing its control characters. 0 if there is no room. */
uint32_t bs_cause_text(struct bs_stack_table *table, char *text);

/* Interns a text as it is. A new one is counted in `*used`, or gives 0 if `used` is NULL. */
uint32_t bs_cause_text_counted(struct bs_sample_table *table, const char *text, size_t length,
                               uint32_t *used);

#endif
