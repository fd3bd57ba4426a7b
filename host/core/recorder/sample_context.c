#include "core/recorder/sample_context.h"

#include <string.h>

bool bs_sample_is_idle(const struct bs_record *record, const struct bs_kernel_frames *kernel)
{
    for (size_t i = 0; record->tid == 0 && i < kernel->count; i++) {
        const char *name = kernel->items[i].name;
        if (!name)
            return true;
        if (bs_frame_is_softirq(&kernel->items[i]) || bs_frame_is_interrupt(&kernel->items[i]))
            return false;
        if (!strcmp(name, "do_idle") || !strcmp(name, "cpu_startup_entry"))
            return true;
    }
    return false;
}

enum payer_kind bs_sample_payer(const struct bs_record *record, const struct bs_kernel_frames *callers)
{
    for (size_t i = 0; i < callers->count; i++) {
        if (bs_frame_is_softirq(&callers->items[i]))
            return PAYER_SOFTIRQ;
        if (bs_frame_is_interrupt(&callers->items[i]))
            return PAYER_HARDIRQ;
    }
    return bs_sample_is_idle(record, callers) ? PAYER_IDLE : PAYER_THREAD;
}
