/* Reads the strings, mappings, functions and locations of a pprof file into a sample table. */
#ifndef BS_PPROF_DICTIONARY_H
#define BS_PPROF_DICTIONARY_H

#include "core/formats/input.h"
#include "core/formats/messages.h"
#include "core/profile/stack_frames.h"
#include "core/profile/table_fields.h"

/* The strings that have a meaning. They are interned first, so these are their ids in the table. */
enum bs_pprof_word {
    BS_WORD_EMPTY = 1,
    BS_WORD_FIRST_KIND,
    BS_WORD_FIRST_STATE = BS_WORD_FIRST_KIND + BS_FRAME_KINDS,
    BS_WORD_COMM = BS_WORD_FIRST_STATE + BS_LABEL_STATES,
    BS_WORD_LAST_COMM = BS_WORD_COMM + 3, /* other tools have their own names for a thread */
    BS_WORD_CGROUP,
    BS_WORD_STATE,
    BS_WORD_HOST,
    BS_WORD_PID,
    BS_WORD_TID,
    BS_WORD_LAST_TID = BS_WORD_TID + 2,
    BS_WORD_CAUSE,
    BS_WORD_HOLDER_PID,
    BS_WORD_HOLDER_TID,
    BS_WORD_SPAN,
};

enum {
    BS_LONGEST_STACK_TEXT = 256 << 20,
    BS_FRAME_OVERHEAD = 16, /* counts as part of each frame's text */
};

/* A mapping, function or location of the file. */
struct bs_pprof_entry {
    uint64_t id;
    union {
        uint32_t mapping;
        struct {
            uint32_t name, file;
        };
        struct {
            uint32_t frame; /* if there are several, where they start in `inlined`; the innermost first */
            uint32_t frame_count;
        };
    };
};

/* A zeroed value with a `table` and an `input` is empty. */
struct bs_pprof_dictionary {
    struct bs_sample_table *table;
    const struct bs_input *input; /* for its limits */
    bs_frame_ids strings;         /* by their index in the file */
    struct bs_id_set mappings, functions, locations;
    bs_frame_ids inlined;
    bs_frame_ids
        plain_frames; /* of the locations 1, 2 and so on, as far as they come in order; 0 for several */
    uint32_t greatest_name;
    uint64_t text_bytes, longest_frame;
    struct bs_arena arena;
};

/* Errors are worded to follow the file's name. `fields` are well-formed fields of a Profile. */
int bs_pprof_read_strings(struct bs_pprof_dictionary *dictionary, struct bs_wire fields,
                          struct bs_error *error);
int bs_pprof_read_locations(struct bs_pprof_dictionary *dictionary, struct bs_wire fields,
                            struct bs_error *error);
void bs_pprof_dictionary_free(struct bs_pprof_dictionary *dictionary);

/* The id in the table of the file's string; 0 with an error if the file lacks it. */
uint32_t bs_pprof_string(const struct bs_pprof_dictionary *dictionary, int64_t index, struct bs_error *error);

/* The size of all the text that each refers to. */
uint64_t bs_pprof_frame_bytes(const struct bs_pprof_dictionary *dictionary, uint32_t id);
uint64_t bs_pprof_labels_bytes(const struct bs_pprof_dictionary *dictionary,
                               const struct bs_table_labels *labels);

/* Counts a use of strings against the file's limit, since each use of a long one costs its whole length. */
int bs_pprof_count_text(struct bs_pprof_dictionary *dictionary, uint64_t bytes, struct bs_error *error);

/* NULL with an error if the file lacks it. */
const struct bs_pprof_entry *bs_pprof_search(struct bs_id_set *entries, uint64_t id, const char *noun,
                                             struct bs_error *error);

static inline const struct bs_pprof_entry *bs_pprof_find(struct bs_id_set *entries, uint64_t id,
                                                         const char *noun, struct bs_error *error)
{
    /* Nearly every file numbers its entries in order. */
    const struct bs_pprof_entry *items = entries->items;
    return id && id <= entries->count && items[id].id == id ? &items[id]
                                                            : bs_pprof_search(entries, id, noun, error);
}

#endif
