/* Tells from a sample's kernel frames whether it fell in a thread's work, an interrupt or the idle loop. */
#ifndef BS_SAMPLE_CONTEXT_H
#define BS_SAMPLE_CONTEXT_H

#include "core/perf/rings.h"
#include "core/symbols/kernel_symbolizer.h"
#include "payer.h"

/* The idle task does real work in interrupts, and tasks outside our PID namespace have its id too. */
bool bs_sample_is_idle(const struct bs_record *record, const struct bs_kernel_frames *kernel);

/* Who pays for a run of a BPF program. `callers` are the frames from the program's outwards. */
enum payer_kind bs_sample_payer(const struct bs_record *record, const struct bs_kernel_frames *callers);

#endif
