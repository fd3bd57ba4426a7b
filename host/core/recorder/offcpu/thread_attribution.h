/* What thread.c, thread_waits.c and thread_reconcile.c share. */
#ifndef BS_OFFCPU_THREAD_ATTRIBUTION_H
#define BS_OFFCPU_THREAD_ATTRIBUTION_H

#include "core/recorder/offcpu/thread.h"

/* The estimated time of the unsampled waits that the samples with one key represent. */
struct bs_weight {
    struct bs_weight_key {
        uint32_t stack, bucket;
        struct bs_waker waker;
        struct bs_causes causes;
    } key;
    struct bs_amount amount;
    struct bs_weight *next;
};

/* An entry with the labels of a key, and no time yet. */
struct bs_wall_entry bs_thread_entry(const struct bs_thread *thread, const struct bs_weight_key *key);

/* `whole` is the wait of which `amount` is a part, or NULL if `amount` is an estimate. */
void bs_thread_attribute(struct bs_thread *thread, struct bs_wall_profile *profile,
                         const struct bs_weight_key *key, struct bs_amount amount,
                         const struct bs_amount *whole);

void bs_thread_add_weight(struct bs_thread *thread, struct bs_wall_profile *profile, struct bs_weight_key key,
                          struct bs_amount amount);
void bs_thread_forget_weights(struct bs_thread *thread);

/* Attributes the wait that was still going on when the totals were read. */
void bs_thread_reconcile_open_wait(struct bs_thread *thread, struct bs_wall_profile *profile);

#endif
