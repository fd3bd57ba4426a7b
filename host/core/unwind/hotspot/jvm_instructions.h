/* Recognizes the few x86-64 instructions with which HotSpot's code makes calls, and builds and drops frames.
 */
#ifndef BS_JVM_INSTRUCTIONS_H
#define BS_JVM_INSTRUCTIONS_H

#include "core/unwind/hotspot/jvm_code.h"

bool bs_jvm_follows_call(struct bs_jvm_memory *memory, uint64_t address);

/* Sets the depth that the frame has when the prologue at `entry` has run up to `address`. */
void bs_jvm_follow_prologue(struct bs_jvm_memory *memory, uint64_t entry, uint64_t address,
                            struct bs_jvm_shape *shape);

/* Sets the depth if the frame has been dropped at `address`. */
void bs_jvm_notice_epilogue(struct bs_jvm_memory *memory, uint64_t address, struct bs_jvm_shape *shape);

#endif
