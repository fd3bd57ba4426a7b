/*
 * Numbers items of one size from 1 up, so that equal keys get equal ids. An item begins with its key. Unlike
 * a bs_hash_table, it keeps its items in one array and never removes any, which suits millions of small ones.
 */
#ifndef BS_ID_SET_H
#define BS_ID_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A zeroed value is empty. */
struct bs_id_set {
    void *items;    /* by id; they move when one is added. Item 0 is zeroed, and stands for none */
    uint32_t count; /* the highest id */
    uint32_t capacity;
    uint32_t *slots; /* the hash index, which is built when it is needed */
    uint32_t slot_count, used_slots, id_mask, indexed;
    bool is_closed; /* it takes no new items, as if memory were out */
};

/* Both are multiples of 8. Padding inside a key is compared too. */
struct bs_id_shape {
    size_t key_size, item_size;
};

/* Finds the id of `key`, or adds an item that is zeroed after its key. Returns 0 if memory is out. */
uint32_t bs_id_set_intern(struct bs_id_set *set, struct bs_id_shape shape, const void *key);

/*
 * The same for a tree, whose items are these two numbers. `parent` is an id or 0. Search such a set in no
 * other way: most items directly follow their parent, and those are not in the index.
 */
uint32_t bs_id_set_intern_child(struct bs_id_set *set, uint32_t parent, uint32_t label);

/* For a key that stands for a text. It differs from run to run, so that no input can be made to collide. */
uint32_t bs_id_hash_text(const char *text, size_t size);

/* 0 if there is no such key, or memory is out. */
uint32_t bs_id_set_find(struct bs_id_set *set, struct bs_id_shape shape, const void *key);

/* Begins to load what bs_id_set_intern will read first, so that the cache misses of several keys overlap. */
void bs_id_set_prefetch(const struct bs_id_set *set, struct bs_id_shape shape, const void *key);
/* A while after that, the same for the item that is most likely the key's. */
void bs_id_set_prefetch_item(const struct bs_id_set *set, struct bs_id_shape shape, const void *key);

/* Adds a copy of a whole item, whose key the caller knows to be new. Returns 0 if memory is out. */
uint32_t bs_id_set_append(struct bs_id_set *set, struct bs_id_shape shape, const void *item);

size_t bs_id_set_bytes(const struct bs_id_set *set, struct bs_id_shape shape);

/* Saves memory until the next bs_id_set_intern. */
void bs_id_set_drop_index(struct bs_id_set *set);

void bs_id_set_free(struct bs_id_set *set);

#endif
