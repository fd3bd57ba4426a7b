/*
 * The processor makers' names for events, through libpfm4. Its tables take longer to link than a whole
 * short measurement, so it is loaded by the first call here, and stays.
 */
#ifndef BS_VENDOR_EVENTS_H
#define BS_VENDOR_EVENTS_H

#include <stdint.h>

#include "core/system/files.h"

struct bs_vendor_event {
    uint32_t type;
    uint64_t config, config1, config2;
};

/* BS_NOT_FOUND for a name that it does not know, BS_BAD_DATA for a known one with wrong attributes. */
int bs_vendor_events_encode(const char *name, struct bs_vendor_event *event, struct bs_error *error);

/* Appends a line "EVENT" or "EVENT.MASK" for each event of this machine's PMUs. */
int bs_vendor_events_names(bs_bytes *lines, struct bs_error *error);

#endif
