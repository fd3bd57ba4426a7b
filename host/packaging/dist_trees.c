/*
 * The static libdw and libelf of elfutils 0.192 call these functions and lack them. dist.sh links this file
 * only there. Each keeps one of libc's search trees, whose root opens the caller's struct. Threads that have
 * their own Dwarf and Elf handles share no tree, so the lock that may follow the root is left alone.
 */
#include <search.h>
#include <stddef.h>

typedef int comparison(const void *, const void *);

void eu_search_tree_init(void **root);
void eu_search_tree_fini(void **root, void (*release)(void *));
void eu_tdestroy(void **root, void (*release)(void *));
void *eu_tsearch(const void *key, void **root, comparison *compare);
void *eu_tfind(const void *key, void **root, comparison *compare);
void *eu_tdelete(const void *key, void **root, comparison *compare);

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_search_tree_fini(void **root, void (*release)(void *))
{
    eu_tdestroy(root, release);
}

void eu_tdestroy(void **root, void (*release)(void *))
{
    tdestroy(*root, release);
    *root = NULL;
}

void *eu_tsearch(const void *key, void **root, comparison *compare)
{
    return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, comparison *compare)
{
    return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, comparison *compare)
{
    return tdelete(key, root, compare);
}
