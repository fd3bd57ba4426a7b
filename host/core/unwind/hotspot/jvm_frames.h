/* Takes apart a frame of the code that HotSpot generates on x86-64: whose it is, and who called it. */
#ifndef BS_JVM_FRAMES_H
#define BS_JVM_FRAMES_H

#include "core/unwind/hotspot/jvm_sites.h"

struct bs_jvm_frame {
    /* The frame is that of a site, or else has only a name. */
    struct bs_jvm_site *site;
    const char *name;
    bool has_caller;
    struct bs_registers caller;
};

/* The walk's program counter must lie in the JVM's code. */
void bs_jvm_frame_read(struct bs_jvm *jvm, struct bs_jvm_sites *sites, struct bs_walk *walk,
                       struct bs_jvm_frame *frame);

#endif
