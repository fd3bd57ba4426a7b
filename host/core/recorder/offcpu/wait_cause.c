#include "core/recorder/offcpu/wait_cause.h"

#include <string.h>

void bs_causes_fill(struct bs_causes *causes, const struct bs_causes *other)
{
    if (!causes->blocked.text)
        causes->blocked = other->blocked;
    if (!causes->runnable.text)
        causes->runnable = other->runnable;
}

void bs_cause_carry_over(struct bs_cause *cause, struct bs_table_copy *copy)
{
    cause->text = bs_table_copy_item(copy, BS_STRINGS, cause->text);
}

void bs_causes_carry_over(struct bs_causes *causes, struct bs_table_copy *copy)
{
    bs_cause_carry_over(&causes->blocked, copy);
    bs_cause_carry_over(&causes->runnable, copy);
}

void bs_cause_replace_controls(char *text)
{
    for (char *at = text; *at; at++)
        *at = bs_cause_character(*at);
}

uint32_t bs_cause_text(struct bs_stack_table *table, char *text)
{
    bs_cause_replace_controls(text);
    return bs_sample_table_intern_string(table->samples, text, strlen(text));
}

uint32_t bs_cause_text_counted(struct bs_sample_table *table, const char *text, size_t length, uint32_t *used)
{
    struct bs_id_set *strings = &table->parts[BS_STRINGS];
    uint32_t known = strings->count;
    bool was_closed = strings->is_closed;
    strings->is_closed |= !used;
    uint32_t id = bs_sample_table_intern_string(table, text, length);
    strings->is_closed = was_closed;
    if (used && id > known)
        ++*used;
    return id;
}
