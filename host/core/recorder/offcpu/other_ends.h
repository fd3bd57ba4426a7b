/*
 * Finds the processes at the other ends of pipes and sockets. The kernel has no way back from an open file to
 * a process, so that takes a walk over all descriptors on the machine. One walk answers every question that
 * is open. It goes in slices, which together take a small share of the time.
 */
#ifndef BS_OFFCPU_OTHER_ENDS_H
#define BS_OFFCPU_OTHER_ENDS_H

#include "core/base/hash_table.h"
#include "core/recorder/offcpu/probes.h"

/* A zeroed value is ready. Times are those of bs_kernel_now. */
struct bs_other_ends {
    struct bs_hash_table asked; /* by the subject's `other_end` */
    bool is_walking;
    int iterator;
    uint64_t walk_began;
    uint64_t due;        /* of the next walk, or 0 if none is needed */
    uint64_t paid_until; /* when the time that walks have taken is down to their share */
};

void bs_other_ends_clear(struct bs_other_ends *ends);

/* Has `key` looked for, unless the answer is recent. */
void bs_other_ends_ask(struct bs_other_ends *ends, uint64_t key, uint64_t now);

/* Walks on, if there are questions and time for them. Just before a result, it may borrow time. */
int bs_other_ends_search(struct bs_other_ends *ends, struct bs_probes *probes, bool before_result,
                         struct bs_error *error);

/*
 * For a wait of process `pid` that began at `since`. Descriptors are inherited, so this is the youngest
 * process that has the other end, and `pid` itself only if no other has. It is zeroed if there is none.
 */
struct offcpu_holder bs_other_ends_find(const struct bs_other_ends *ends, uint64_t key, uint32_t pid,
                                        uint64_t since);

#endif
