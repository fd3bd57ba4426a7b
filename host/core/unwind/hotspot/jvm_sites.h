/* Remembers what has been read of places in a JVM's code, and for which stacks that is sure to hold. */
#ifndef BS_JVM_SITES_H
#define BS_JVM_SITES_H

#include "core/base/hash_table.h"
#include "core/unwind/hotspot/jvm_requests.h"

/* A moment at which something was found at an address, and from which on it has stayed there. */
struct bs_jvm_sighting {
    uint64_t time;
    int64_t finished; /* cycles of unloading */
};

/* The piece of code or the method that was last found at an address. */
struct bs_jvm_owner {
    uint64_t address; /* the key */
    uint64_t identity;
    struct bs_jvm_sighting first;
    int64_t lasts_through; /* it is there as long as no more cycles have finished */
};

struct bs_jvm_site {
    struct bs_jvm_place place; /* the key */
    struct bs_jvm_shape shape;
    struct bs_jvm_owner *owner;
    uint64_t identity; /* this and the next are the owner's, as of `read_at` */
    struct bs_jvm_sighting first;
    uint64_t read_at;
    int64_t lasts_through;
    uint64_t stack;  /* the number of the last one that it was found for */
    uint64_t serial; /* of the first of its frames, which have one each */
    size_t count;
    struct bs_jvm_site_frame {
        const char *name, *file;
        uint32_t line;
    } frames[];
};

/* A zeroed value is empty. */
struct bs_jvm_sites {
    struct bs_hash_table sites, owners, texts;
    uint64_t stacks; /* how many have begun */
};

/* NULL if there is no such place. The site and its strings hold until the next stack. */
struct bs_jvm_site *bs_jvm_sites_find(struct bs_jvm_sites *sites, struct bs_jvm *jvm, struct bs_walk *walk,
                                      struct bs_jvm_place place);

/* For a site that is on the stack: whether the JVM cannot have had other code there when that was taken. */
bool bs_jvm_site_is_sure(struct bs_jvm_site *site, const struct bs_jvm *jvm, struct bs_walk *walk);

/* Starts afresh if it has grown too large. */
void bs_jvm_sites_begin_stack(struct bs_jvm_sites *sites);
void bs_jvm_sites_free(struct bs_jvm_sites *sites);

#endif
