/*
 * Usage: hash_table_model KEYS
 * Adds and removes random keys in the core's hash table and in a plain array, and prints where they differ.
 */
// build: -Ihost
#include <stdbool.h>
#include <stdio.h>

#include "core/base/hash_table.c" /* NOLINT(bugprone-suspicious-include) */

enum {
    ROUNDS = 300,
    MAX_KEYS = 4096
};

struct item {
    int key;
    int visited_in;
};

static struct bs_hash_table items;
static struct item *model[MAX_KEYS];

static void expect(bool holds, const char *what)
{
    if (!holds) {
        printf("%s\n", what);
        exit(1);
    }
}

static void add_item(int key)
{
    struct item *item = bs_hash_table_add(&items, &key, sizeof(key), sizeof(*item) - sizeof(key), SIZE_MAX);
    expect(item && item->key == key, "an entry has the wrong key");
    expect(model[key] ? item == model[key] : !item->visited_in, "an entry moved, or is not zeroed");
    model[key] = item;
}

static void remove_item(struct item *item)
{
    model[item->key] = NULL;
    bs_hash_table_remove(&items, item, sizeof(*item));
}

/* It removes the present entry, or one that it has passed. */
static void visit_and_remove(int round)
{
    struct item *item, *earlier = NULL;
    BS_HASH_TABLE_FOR_EACH (&items, item) {
        expect(item->visited_in != round, "an entry was visited twice");
        item->visited_in = round;
        long choice = random() % 3;
        if (choice == 0) {
            remove_item(item);
            continue;
        }
        if (choice == 1 && earlier)
            remove_item(earlier);
        earlier = item;
    }
}

int main(int argc, char **argv)
{
    int keys = argc > 1 ? atoi(argv[1]) : 0;
    expect(keys > 0 && keys <= MAX_KEYS, "the number of keys is out of range");
    for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < keys; i++)
            add_item((int)(random() % keys));
        visit_and_remove(round);
        for (int key = 0; key < keys; key++) {
            expect(bs_hash_table_find(&items, &key, sizeof(key)) == model[key], "a search went wrong");
            expect(!model[key] || model[key]->visited_in == round, "an entry was not visited");
        }
    }
    struct item *item;
    BS_HASH_TABLE_FOR_EACH (&items, item)
        remove_item(item);
    expect(!items.count && items.bytes == items.capacity * sizeof(*items.slots), "bytes are miscounted");
    expect(!bs_hash_table_add(&items, "key", 3, 0, 8), "an entry was added without room");
    bs_hash_table_free(&items);
    printf("same\n");
    return 0;
}
