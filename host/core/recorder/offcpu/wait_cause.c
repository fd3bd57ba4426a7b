#include "core/recorder/offcpu/wait_cause.h"

#include <stdio.h>

enum {
    LONGEST_CAUSE = 512
};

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

void bs_cause_add_holder(struct bs_cause *cause, struct bs_stack_table *table, const char *relation,
                         const struct offcpu_holder *holder)
{
    if (!cause->text || cause->holder_pid || !holder->pid)
        return;
    char text[LONGEST_CAUSE];
    size_t length;
    snprintf(text, sizeof(text), "%s, %s %.*s/%u", bs_sample_table_string(table->samples, cause->text, &length),
             relation, (int)sizeof(holder->comm), holder->comm, holder->tid ? holder->tid : holder->pid);
    uint32_t id = bs_stack_table_string(table, text);
    if (id)
        *cause = (struct bs_cause){id, holder->pid, holder->tid};
}
