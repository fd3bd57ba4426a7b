#include "core/recorder/offcpu/cause_records.h"

static struct bs_cause runnable_cause(struct bs_stack_records_reader *reader, const struct offcpu_cause *raw)
{
    (void)reader, (void)raw;
    return (struct bs_cause){0};
}

struct bs_causes bs_cause_records_read(struct bs_stack_records_reader *reader,
                                       const struct offcpu_record *record)
{
    struct bs_causes causes = {0};
    if (record->runnable.kind != CAUSE_NONE)
        causes.runnable = runnable_cause(reader, &record->runnable);
    return causes;
}
