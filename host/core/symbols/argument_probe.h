/* Learns the command line of each program as it starts. */
#ifndef BS_ARGUMENT_PROBE_H
#define BS_ARGUMENT_PROBE_H

#include <stdbool.h>

#include "core/bpf/event_buffer.h"

struct bs_argument_probe;

/* It is enabled when opened. */
struct bs_argument_probe *bs_argument_probe_open(struct bs_error *error);
void bs_argument_probe_close(struct bs_argument_probe *probe); /* takes NULL */

int bs_argument_probe_enable(struct bs_argument_probe *probe, bool enabled, struct bs_error *error);

/* Each record is a struct arguments_record. */
const struct bs_event_batch *bs_argument_probe_read(struct bs_argument_probe *probe, struct bs_error *error);

uint64_t bs_argument_probe_dropped(const struct bs_argument_probe *probe);

#endif
