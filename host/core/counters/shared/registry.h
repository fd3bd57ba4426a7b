/* The registry of shared counters: a BPF map from a perf_event_attr to its leader, in perf's format. */
#ifndef BS_REGISTRY_H
#define BS_REGISTRY_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/base/error.h"

enum {
    BS_REGISTRY_MAX_KEY = 512
};

struct bs_registry {
    int fd;
    uint32_t id;
    uint32_t key_size; /* sizeof(struct perf_event_attr) in whichever perf it was made for */
    uint32_t capacity;
    bool pinned_by_us;
};

union bs_registry_key {
    struct perf_event_attr attr;
    unsigned char bytes[BS_REGISTRY_MAX_KEY];
};

struct bs_registry_entry {
    uint32_t link_id;
    uint32_t difference_id;
};

bool bs_registry_is_bpffs(const char *folder);

/*
 * A NULL path stands for the registry that is pinned nowhere and lives while a session holds it. Fails
 * with BS_NOT_FOUND if there is none. `fd` is valid or -1 afterwards, whatever the result.
 */
int bs_registry_open(struct bs_registry *registry, const char *path, struct bs_error *error);

/* The same, after making one. Of two that are made at once, both callers get the first. */
int bs_registry_create(struct bs_registry *registry, const char *path, uint32_t key_size,
                       struct bs_error *error);

/* Returns 1, or 0 if another session has the lock. Changes to the entries need it. */
int bs_registry_try_lock(const struct bs_registry *registry, struct bs_error *error);
void bs_registry_unlock(const struct bs_registry *registry);

/* The bytes under which perf looks for the event. */
void bs_registry_key(const struct bs_registry *registry, const struct perf_event_attr *attr,
                     union bs_registry_key *key);

/* Clears exclude_guest, and all that has no bearing on what is counted. */
void bs_registry_strip_key(union bs_registry_key *key);

/* Moves `key` to the next entry, or to the first if it is zeroed. Returns 0 after the last, otherwise 1. */
int bs_registry_next(const struct bs_registry *registry, union bs_registry_key *key,
                     struct bs_registry_entry *entry, struct bs_error *error);

/* A NULL entry removes the key. */
int bs_registry_set(const struct bs_registry *registry, const union bs_registry_key *key,
                    const struct bs_registry_entry *entry, struct bs_error *error);

#endif
