#include "core/profile/sample_table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/system/disk_room.h"

/* Strings with one hash differ in `collision`, which counts from 0. */
struct table_string {
    uint32_t hash, collision;
    uint64_t offset, length;
};

static const struct bs_id_shape SHAPES[BS_TABLE_PARTS] = {
    [BS_STRINGS] = {offsetof(struct table_string, offset), sizeof(struct table_string)},
    [BS_MAPPINGS] = {sizeof(struct bs_table_mapping), sizeof(struct bs_table_mapping)},
    [BS_FRAMES] = {sizeof(struct bs_table_frame), sizeof(struct bs_table_frame)},
    [BS_STACKS] = {sizeof(struct bs_table_stack), sizeof(struct bs_table_stack)},
    [BS_LABELS] = {sizeof(struct bs_table_labels), sizeof(struct bs_table_labels)},
    [BS_SAMPLES] = {offsetof(struct bs_table_sample, sums), sizeof(struct bs_table_sample)},
};

struct bs_sample_table *bs_sample_table_open(struct bs_error *error)
{
    struct bs_sample_table *table = calloc(1, sizeof(*table));
    if (!table) {
        bs_fail_memory(error);
        return NULL;
    }
    static uint64_t tables_opened;
    table->serial = __atomic_add_fetch(&tables_opened, 1, __ATOMIC_RELAXED);
    table->users = 1;
    return table;
}

struct bs_sample_table *bs_sample_table_open_view(struct bs_sample_table *base, struct bs_error *error)
{
    struct bs_sample_table *view = bs_sample_table_open(error);
    if (!view)
        return NULL;
    view->base = bs_sample_table_share(base->base ? base->base : base);
    view->serial = base->serial;
    view->text = base->text;
    for (size_t part = 0; part < BS_SAMPLES; part++)
        view->parts[part] =
            (struct bs_id_set){.items = base->parts[part].items, .count = base->parts[part].count};
    return view;
}

struct bs_sample_table *bs_sample_table_share(struct bs_sample_table *table)
{
    __atomic_add_fetch(&table->users, 1, __ATOMIC_RELAXED);
    return table;
}

/* NOLINTNEXTLINE(misc-no-recursion): a base is no view. */
void bs_sample_table_release(struct bs_sample_table *table)
{
    if (!table || __atomic_sub_fetch(&table->users, 1, __ATOMIC_ACQ_REL))
        return;
    if (table->base) {
        bs_id_set_free(&table->parts[BS_SAMPLES]);
        bs_sample_table_release(table->base);
    } else if (table->on_disk) {
        munmap(table->on_disk, table->disk_bytes);
    } else {
        for (size_t part = 0; part < BS_TABLE_PARTS; part++)
            bs_id_set_free(&table->parts[part]);
        free(table->text);
    }
    free(table);
}

uint32_t bs_sample_table_intern(struct bs_sample_table *table, enum bs_table_part part, const void *key)
{
    if (part == BS_STACKS) {
        const struct bs_table_stack *stack = key;
        return bs_stacks_intern(&table->parts[part], stack->caller, stack->frame);
    }
    return bs_id_set_intern(&table->parts[part], SHAPES[part], key);
}

uint32_t bs_sample_table_append(struct bs_sample_table *table, enum bs_table_part part, const void *item)
{
    return bs_id_set_append(&table->parts[part], SHAPES[part], item);
}

uint32_t bs_sample_table_add(struct bs_sample_table *table, const struct bs_table_sample *sample)
{
    uint32_t id = bs_sample_table_intern(table, BS_SAMPLES, sample);
    if (id)
        bs_table_sums_add(&BS_TABLE_SAMPLES(table)[id].sums, &sample->sums);
    return id;
}

void bs_sample_table_finish(struct bs_sample_table *table)
{
    static const uint32_t JOINED = UINT32_MAX;
    struct bs_id_set *set = &table->parts[BS_SAMPLES];
    struct bs_table_sample *samples = set->items;
    for (uint32_t id = 1; id <= set->count; id++) {
        struct bs_table_sample exact = samples[id];
        if (exact.flags == JOINED || !(exact.flags & BS_ESTIMATED))
            continue;
        exact.flags &= ~BS_ESTIMATED;
        uint32_t twin = bs_id_set_find(set, SHAPES[BS_SAMPLES], &exact);
        if (!twin)
            continue;
        uint32_t first = twin < id ? twin : id, second = twin < id ? id : twin;
        bs_table_sums_add(&samples[first].sums, &samples[second].sums);
        samples[first].flags |= BS_ESTIMATED;
        samples[second].flags = JOINED;
    }
    uint32_t kept = 0;
    for (uint32_t id = 1; id <= set->count; id++)
        if (samples[id].flags != JOINED)
            samples[++kept] = samples[id];
    set->count = kept;
    bs_sample_table_drop_indexes(table);
    table->is_summed = true;
}

static bool make_room_for_text(struct bs_sample_table *table, size_t bytes)
{
    if (table->text_bytes + bytes <= table->text_capacity)
        return true;
    size_t capacity = 2 * (table->text_bytes + bytes);
    char *text = realloc(table->text, capacity);
    if (!text)
        return false;
    table->text = text;
    table->text_capacity = capacity;
    return true;
}

uint32_t bs_sample_table_intern_string(struct bs_sample_table *table, const char *text, size_t length)
{
    if (!make_room_for_text(table, length + 1))
        return 0;
    const struct bs_id_set *strings = &table->parts[BS_STRINGS];
    for (struct table_string key = {.hash = bs_id_hash_text(text, length)};; key.collision++) {
        uint32_t known = strings->count, id = bs_sample_table_intern(table, BS_STRINGS, &key);
        if (!id)
            return 0;
        struct table_string *string = (struct table_string *)strings->items + id;
        if (id > known) {
            string->offset = table->text_bytes;
            string->length = length;
            *(char *)mempcpy(table->text + string->offset, text, length) = '\0';
            table->text_bytes += length + 1;
            return id;
        }
        if (string->length == length && memcmp(table->text + string->offset, text, length) == 0)
            return id;
    }
}

const char *bs_sample_table_string(const struct bs_sample_table *table, uint32_t id, size_t *length)
{
    const struct table_string *strings = table->parts[BS_STRINGS].items;
    if (length)
        *length = id ? strings[id].length : 0;
    return id ? table->text + strings[id].offset : NULL;
}

void bs_table_sums_add(struct bs_table_sums *sums, const struct bs_table_sums *more)
{
    sums->total += more->total;
    sums->count += more->count;
    if (more->longest > sums->longest)
        sums->longest = more->longest;
}

size_t bs_sample_table_bytes(const struct bs_sample_table *table)
{
    if (table->on_disk)
        return 0;
    size_t bytes = table->text_bytes;
    for (size_t part = table->base ? BS_SAMPLES : 0; part < BS_TABLE_PARTS; part++)
        bytes += bs_id_set_bytes(&table->parts[part], SHAPES[part]);
    return bytes;
}

void bs_sample_table_drop_indexes(struct bs_sample_table *table)
{
    for (size_t part = 0; part < BS_TABLE_PARTS; part++)
        bs_id_set_drop_index(&table->parts[part]);
}

static size_t bytes_of_items(const struct bs_sample_table *table, size_t part)
{
    return table->parts[part].items ? (table->parts[part].count + 1) * SHAPES[part].item_size : 0;
}

int bs_sample_table_move_to_disk(struct bs_sample_table *table, int fd, struct bs_error *error)
{
    size_t size = table->text_bytes;
    for (size_t part = 0; part < BS_TABLE_PARTS; part++) {
        if (bs_disk_write(fd, table->parts[part].items, bytes_of_items(table, part)) < 0)
            return bs_fail_errno(error, errno, "cannot write stacks to disk");
        size += bytes_of_items(table, part);
    }
    if (bs_disk_write(fd, table->text, table->text_bytes) < 0)
        return bs_fail_errno(error, errno, "cannot write stacks to disk");
    char *at = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (at == MAP_FAILED)
        return bs_fail_errno(error, errno, "cannot map the stacks on disk");

    table->on_disk = at;
    table->disk_bytes = size;
    for (size_t part = 0; part < BS_TABLE_PARTS; part++) {
        size_t bytes = bytes_of_items(table, part);
        struct bs_id_set mapped = {.items = bytes ? at : NULL, .count = table->parts[part].count};
        bs_id_set_free(&table->parts[part]);
        table->parts[part] = mapped;
        at += bytes;
    }
    free(table->text);
    table->text = at;
    return 0;
}

void bs_sample_table_page_out(const struct bs_sample_table *table)
{
    if (table->base)
        table = table->base;
    if (table->on_disk)
        madvise(table->on_disk, table->disk_bytes, MADV_DONTNEED);
}
