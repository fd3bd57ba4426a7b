/*
 * Records a timeline: the stretches from the kernel's rings, the names of their threads, and which stacks
 * their waits have. The functions are for the recorder thread, unless they say otherwise.
 */
#ifndef BS_OFFCPU_TIMELINE_RECORDER_H
#define BS_OFFCPU_TIMELINE_RECORDER_H

#include "core/recorder/checkpoint.h"
#include "core/recorder/offcpu/timeline_log.h"
#include "core/recorder/offcpu/timeline_probes.h"

struct bs_timeline_recorder {
    struct bs_timeline_probes probes;
    struct bs_timeline_log log;
    uint64_t started_at; /* when the window last opened */
    uint64_t unwritten;  /* entries other than those in the rings, for which there was no memory */
};

/* `object` has the loaded off-CPU programs. It and `folder` stay the caller's. */
struct bs_timeline_recorder *bs_timeline_recorder_open(struct bpf_object *object, size_t memory,
                                                       uint64_t disk, const char *folder,
                                                       struct bs_error *error);
void bs_timeline_recorder_close(struct bs_timeline_recorder *recorder); /* takes NULL */

/* Empties the rings, from any thread. Returns the nanoseconds after which that is due again. */
uint64_t bs_timeline_recorder_collect(struct bs_timeline_recorder *recorder);

/* Adds an entry that does not come from the rings. */
void bs_timeline_recorder_add(struct bs_timeline_recorder *recorder, const struct bs_timeline_entry *entry);

/* Adds the name of their thread, and the stretch that is open in them. */
void bs_timeline_recorder_add_totals(struct bs_timeline_recorder *recorder,
                                     const struct offcpu_totals *totals);

/* After a snapshot. It brings the log up to the present, and sets the counts that say where that is. */
void bs_timeline_recorder_count(struct bs_timeline_recorder *recorder, uint64_t counts[BS_RECORDER_COUNTS]);

static inline struct bs_log_position bs_timeline_position(const struct bs_checkpoint *checkpoint)
{
    return (struct bs_log_position){checkpoint->counts[BS_COUNT_TIMELINE_BYTES],
                                    checkpoint->counts[BS_COUNT_STRETCHES]};
}

#endif
