/* Which threads a session measures, and how that reaches the programs of bpf/target_choice.h. */
#ifndef BS_TARGET_SET_H
#define BS_TARGET_SET_H

#include <stddef.h>

#include "core/base/error.h"
#include "wanted.h"

struct bpf_map;
struct bpf_program;

/* Processes and threads, or cgroups. Without ids, it is every thread. */
struct bs_target_set {
    const struct wanted_id *ids;
    size_t count;
    bool inherit; /* child processes too, present and future */
    bool unified; /* the cgroups are those of the v2 hierarchy */
};

/* Before the programs are loaded: sizes the map `wanted_ids`, and returns the value for `targets`. */
struct target_settings bs_target_set_prepare(const struct bs_target_set *set, struct bpf_map *wanted_ids);

/* After they are loaded. */
int bs_target_set_store(const struct bs_target_set *set, const struct bpf_map *wanted_ids,
                        struct bs_error *error);

/* Runs the iterator that finds the targets among the existing threads. Attach to task_newtask first. */
int bs_target_set_add_existing(const struct bpf_program *iterator, volatile bool *adds_targets,
                               struct bs_error *error);

#endif
