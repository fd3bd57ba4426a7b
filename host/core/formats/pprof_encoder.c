#include "core/formats/pprof_encoder.h"

#include <math.h>
#include <stdlib.h>

#include "core/formats/gzip.h"
#include "core/formats/pprof_ids.h"
#include "core/formats/wire.h"
#include "core/profile/stack_frames.h"
#include "core/profile/table_fields.h"

enum {
    BATCH_BYTES = 256 * 1024,
    /* More than all of a sample's fields take, apart from its frames. */
    MOST_OTHER_BYTES = 1024,
    SAMPLES_SEARCHED_FOR_PROGRAM = 100,
    PREFETCHED_STACKS = 16,
    PREFETCHED_DEPTH = 128,
};

enum label_key {
    COMM,
    PID,
    TID,
    CGROUP,
    STATE,
    HOST,
    WAKER,
    CAUSE,
    HOLDER_PID,
    HOLDER_TID,
    SPAN,
    LABEL_KEYS
};

static const char *const KEY_NAMES[LABEL_KEYS] = {
    "comm", "pid", "tid", "cgroup", "state", "host", "waker", "cause", "holder_pid", "holder_tid", "span"};

struct bs_pprof_encoder {
    struct bs_pprof_ids ids;
    struct bs_sample_table *table;                         /* that `ids` has turned to, or NULL */
    int64_t keys[LABEL_KEYS], states[BS_LABEL_STATES + 1]; /* indexes of strings */
    bs_frame_ids frames, waker_frames;
    struct bs_table_sums running;
    bs_bytes plain, packed;
    z_stream stream;
};

struct bs_pprof_encoder *bs_pprof_encoder_open(struct bs_error *error)
{
    struct bs_pprof_encoder *encoder = calloc(1, sizeof(*encoder));
    if (!encoder) {
        bs_fail_memory(error);
    } else if (bs_gzip_begin(&encoder->stream, error) < 0) {
        bs_pprof_encoder_free(encoder);
        return NULL;
    }
    return encoder;
}

static int leave_table(struct bs_pprof_encoder *encoder, struct bs_error *error)
{
    if (!encoder->table)
        return 0;
    bs_sample_table_page_out(encoder->table);
    bs_sample_table_release(encoder->table);
    encoder->table = NULL;
    return bs_pprof_ids_end(&encoder->ids, error);
}

void bs_pprof_encoder_free(struct bs_pprof_encoder *encoder)
{
    struct bs_error ignored;
    leave_table(encoder, &ignored);
    bs_pprof_ids_free(&encoder->ids);
    deflateEnd(&encoder->stream);
    free(encoder->frames.items);
    free(encoder->waker_frames.items);
    free(encoder->plain.items);
    free(encoder->packed.items);
    free(encoder);
}

bs_bytes *bs_pprof_encoded(struct bs_pprof_encoder *encoder)
{
    return &encoder->packed;
}

static int turn_to(struct bs_pprof_encoder *encoder, struct bs_sample_table *table, struct bs_error *error)
{
    if (encoder->table == table)
        return 0;
    if (leave_table(encoder, error) < 0 || bs_pprof_ids_begin(&encoder->ids, table, error) < 0)
        return -1;
    encoder->table = bs_sample_table_share(table);
    for (size_t key = 0; key < LABEL_KEYS; key++)
        encoder->keys[key] = bs_pprof_text_index(&encoder->ids, KEY_NAMES[key]);
    for (size_t state = 1; state <= BS_LABEL_STATES; state++)
        encoder->states[state] = bs_pprof_text_index(&encoder->ids, bs_label_state_names[state]);
    return 0;
}

/* For writing strings that come from no table. */
static int turn_to_any(struct bs_pprof_encoder *encoder, struct bs_error *error)
{
    if (encoder->table)
        return 0;
    struct bs_sample_table *empty = bs_sample_table_open(error);
    int result = empty ? turn_to(encoder, empty, error) : -1;
    bs_sample_table_release(empty);
    return result;
}

static int flush(struct bs_pprof_encoder *encoder, struct bs_error *error)
{
    if (bs_pprof_write_new_ids(&encoder->ids, &encoder->plain, error) < 0)
        return -1;
    return bs_gzip_write(&encoder->stream, &encoder->plain, false, &encoder->packed, error);
}

/* The nearest that a signed 64-bit field holds. */
static int64_t whole(double value)
{
    double rounded = fabs(value) < 0x1p52 ? floor(value + 0.5) : value;
    return (int64_t)fmax(-0x1p63, fmin(rounded, 0x1p63 - 1024));
}

/* Each of these writes at `at`, where there is room, and returns the place after what it wrote. */

static uint8_t *put_number(uint8_t *at, uint32_t tag, uint64_t value)
{
    return bs_wire_put_varint(bs_wire_put_varint(at, tag), value);
}

/* Ids of up to three bytes come in no order, so a branch on their length would be mispredicted. */
static uint8_t *put_id(uint8_t *at, uint64_t id)
{
    if (id >> 21)
        return bs_wire_put_varint(at, id);
    unsigned has_second = id >> 7 != 0, has_third = id >> 14 != 0;
    at[0] = id | has_second << 7;
    at[1] = id >> 7 | has_third << 7;
    at[2] = id >> 14;
    return at + 1 + has_second + has_third;
}

static uint8_t *put_flag(uint8_t *at, uint32_t tag, bool value)
{
    return value ? put_number(at, tag, 1) : at;
}

static uint8_t *put_double(uint8_t *at, uint32_t tag, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    bits = htole64(bits);
    return mempcpy(bs_wire_put_varint(at, tag), &bits, sizeof(bits));
}

/* Leaves one byte for the length. */
static uint8_t *open_field(uint8_t *at, uint32_t tag)
{
    return bs_wire_put_varint(at, tag) + 1;
}

static uint8_t *close_field(uint8_t *content, uint8_t *at)
{
    size_t size = at - content;
    uint8_t length[BS_LONGEST_VARINT];
    size_t extra = bs_wire_put_varint(length, size) - length - 1;
    if (extra)
        memmove(content + extra, content, size);
    bs_wire_put_varint(content - 1, size);
    return at + extra;
}

static uint8_t *put_label(uint8_t *at, int64_t key, uint32_t tag, int64_t value)
{
    uint8_t *label = open_field(at, BS_TAG_SAMPLE_LABEL);
    return close_field(label, put_number(put_number(label, BS_TAG_LABEL_KEY, key), tag, value));
}

static uint8_t *put_text_label(struct bs_pprof_encoder *encoder, uint8_t *at, enum label_key key,
                               uint32_t string)
{
    if (!string)
        return at;
    return put_label(at, encoder->keys[key], BS_TAG_LABEL_TEXT, bs_pprof_string_index(&encoder->ids, string));
}

static uint8_t *put_number_label(const struct bs_pprof_encoder *encoder, uint8_t *at, enum label_key key,
                                 uint32_t number)
{
    return number ? put_label(at, encoder->keys[key], BS_TAG_LABEL_NUMBER, number) : at;
}

static uint8_t *put_thread(struct bs_pprof_encoder *encoder, uint8_t *at,
                           const struct bs_table_labels *labels, bool is_waker)
{
    const bs_frame_ids *frames = is_waker ? &encoder->waker_frames : &encoder->frames;
    if (frames->count) {
        uint8_t *locations = at = open_field(at, BS_TAG_SAMPLE_LOCATIONS);
        for (size_t i = 0, taken; i < frames->count; i += taken)
            at =
                put_id(at, bs_pprof_location_id(&encoder->ids, frames->items + i, frames->count - i, &taken));
        at = close_field(locations, at);
    }
    at = put_text_label(encoder, at, COMM, is_waker ? labels->waker_comm : labels->comm);
    int64_t id;
    if (bs_labels_get_id(*labels, is_waker ? BS_LABEL_WAKER_PID : BS_LABEL_PID, &id))
        at = put_label(at, encoder->keys[PID], BS_TAG_LABEL_NUMBER, id);
    if (bs_labels_get_id(*labels, is_waker ? BS_LABEL_WAKER_TID : BS_LABEL_TID, &id))
        at = put_label(at, encoder->keys[TID], BS_TAG_LABEL_NUMBER, id);
    return at;
}

static uint8_t *put_figures(uint8_t *at, const struct bs_table_sample *sample)
{
    const struct bs_table_sums *sums = &sample->sums;
    int64_t count = whole(sums->count), total = whole(sums->total);
    uint8_t *values = open_field(at, BS_TAG_SAMPLE_VALUES);
    at = close_field(values, bs_wire_put_varint(bs_wire_put_varint(values, count), total));
    if ((double)count != sums->count || (double)total != sums->total) {
        at = put_double(at, BS_TAG_SAMPLE_EXACT_TOTAL, sums->total);
        at = put_double(at, BS_TAG_SAMPLE_EXACT_COUNT, sums->count);
    }
    if (sums->longest != 0)
        at = put_double(at, BS_TAG_SAMPLE_LONGEST, sums->longest);
    return put_flag(at, BS_TAG_SAMPLE_ESTIMATED, sample->flags & BS_ESTIMATED);
}

static uint8_t *put_sample(struct bs_pprof_encoder *encoder, uint8_t *at,
                           const struct bs_table_sample *sample)
{
    struct bs_table_labels labels = bs_labels_of(encoder->table, sample->labels);
    at = put_thread(encoder, at, &labels, false);
    at = put_text_label(encoder, at, CGROUP, labels.cgroup);
    if (labels.state)
        at = put_label(at, encoder->keys[STATE], BS_TAG_LABEL_TEXT, encoder->states[labels.state]);
    at = put_text_label(encoder, at, HOST, labels.host);
    at = put_text_label(encoder, at, CAUSE, labels.cause);
    at = put_number_label(encoder, at, HOLDER_PID, labels.holder_pid);
    at = put_number_label(encoder, at, HOLDER_TID, labels.holder_tid);
    at = put_number_label(encoder, at, SPAN, labels.span);
    if (labels.flags & BS_HAS_WAKER) {
        uint8_t *waker =
            open_field(put_text_label(encoder, at, WAKER, labels.waker_comm), BS_TAG_SAMPLE_WAKER);
        at = close_field(waker, put_thread(encoder, waker, &labels, true));
    }
    return put_figures(put_flag(at, BS_TAG_SAMPLE_ROOTED, labels.flags & BS_ROOTED), sample);
}

/* `wait` is NULL, or holds the sample. */
static int encode_sample(struct bs_pprof_encoder *encoder, const struct bs_table_sample *sample,
                         const struct bs_table_wait *wait, struct bs_error *error)
{
    const struct bs_id_set *stacks = &encoder->table->parts[BS_STACKS];
    if (!bs_stack_frames(stacks, sample->stack, &encoder->frames) ||
        !bs_stack_frames(stacks, sample->waker_stack, &encoder->waker_frames))
        return bs_fail_memory(error);
    size_t frames = encoder->frames.count + encoder->waker_frames.count;
    if (bs_bytes_reserve(&encoder->plain, frames * BS_LONGEST_VARINT + MOST_OTHER_BYTES, error) < 0)
        return -1;
    uint8_t *start = (uint8_t *)encoder->plain.items;
    uint8_t *content = open_field(start + encoder->plain.count, wait ? BS_TAG_WAIT : BS_TAG_SAMPLE);
    uint8_t *at = put_sample(encoder, content, sample);
    if (wait) {
        at = put_double(at, BS_TAG_SAMPLE_TIME, wait->time);
        at = put_flag(at, BS_TAG_SAMPLE_UNFINISHED, wait->unfinished);
        at = put_flag(at, BS_TAG_SAMPLE_CONTINUED, wait->continued);
    }
    encoder->plain.count = close_field(content, at) - start;
    return 0;
}

static bool is_program(const char *path)
{
    if (!path || path[0] != '/')
        return false;
    for (const char *at = path; (at = strstr(at, ".so")); at++)
        if (!at[3 + strspn(at + 3, ".0123456789")])
            return false;
    return true;
}

/* pprof takes the first mapping for the program's. */
static void put_program_first(struct bs_pprof_encoder *encoder)
{
    const struct bs_sample_table *table = encoder->table;
    const struct bs_table_stack *stacks = BS_TABLE_STACKS(table);
    uint32_t program = 0;
    for (uint32_t id = 1;
         id <= table->parts[BS_SAMPLES].count && id <= SAMPLES_SEARCHED_FOR_PROGRAM && !program; id++) {
        for (uint32_t stack = BS_TABLE_SAMPLES(table)[id].stack; stack; stack = stacks[stack].caller) {
            uint32_t mapping = BS_TABLE_FRAMES(table)[stacks[stack].frame].mapping;
            if (mapping &&
                is_program(bs_sample_table_string(table, BS_TABLE_MAPPINGS(table)[mapping].path, NULL)))
                program = mapping;
        }
    }
    bs_table_copy_item(&encoder->ids.copy, BS_MAPPINGS, program);
}

/* A walk along one stack waits for each cache miss in turn. Walking several in step lets their misses
 * overlap. */
static void prefetch_stacks(const struct bs_sample_table *table, uint32_t first)
{
    uint32_t places[PREFETCHED_STACKS] = {0}, any = 0;
    for (uint32_t i = 0; i < PREFETCHED_STACKS && first + i <= table->parts[BS_SAMPLES].count; i++)
        any |= places[i] = BS_TABLE_SAMPLES(table)[first + i].stack;
    const volatile struct bs_table_stack *stacks = BS_TABLE_STACKS(table);
    for (int depth = 0; any && depth < PREFETCHED_DEPTH; depth++) {
        any = 0;
        for (size_t i = 0; i < PREFETCHED_STACKS; i++)
            any |= places[i] = stacks[places[i]].caller;
    }
}

int bs_pprof_encode_samples(struct bs_pprof_encoder *encoder, struct bs_sample_table *table, uint32_t *next,
                            struct bs_error *error)
{
    if (turn_to(encoder, table, error) < 0)
        return -1;
    if (*next == 1 && !encoder->ids.written.mappings)
        put_program_first(encoder);
    for (; *next <= table->parts[BS_SAMPLES].count && encoder->plain.count < BATCH_BYTES; ++*next) {
        if (*next % PREFETCHED_STACKS == 1)
            prefetch_stacks(table, *next);
        const struct bs_table_sample *sample = &BS_TABLE_SAMPLES(table)[*next];
        if (encode_sample(encoder, sample, NULL, error) < 0)
            return -1;
        if (bs_labels_of(table, sample->labels).state == BS_LABEL_RUNNING && sample->sums.count > 0)
            bs_table_sums_add(&encoder->running, &sample->sums);
    }
    return flush(encoder, error);
}

int bs_pprof_encode_waits(struct bs_pprof_encoder *encoder, struct bs_sample_table *table,
                          const struct bs_table_wait *waits, size_t count, struct bs_error *error)
{
    int result = turn_to(encoder, table, error);
    for (size_t i = 0; i < count && result == 0; i++) {
        result = encode_sample(encoder, &waits[i].sample, &waits[i], error);
        if (result == 0 && encoder->plain.count >= BATCH_BYTES)
            result = flush(encoder, error);
    }
    return result < 0 ? -1 : flush(encoder, error);
}

int bs_pprof_encode_record(struct bs_pprof_encoder *encoder, const Bpfscript__Record *record,
                           struct bs_error *error)
{
    if (bs_pprof_put_message(&encoder->plain, BS_TAG_RECORD, &record->base, error) < 0)
        return -1;
    if (encoder->plain.count < BATCH_BYTES)
        return 0;
    return bs_gzip_write(&encoder->stream, &encoder->plain, false, &encoder->packed, error);
}

static int encode_fields(struct bs_pprof_encoder *encoder, const Bpfscript__Profile *fields,
                         struct bs_error *error)
{
    if (bs_pprof_write_new_ids(&encoder->ids, &encoder->plain, error) < 0)
        return -1;
    return bs_pprof_put_message(&encoder->plain, 0, &fields->base, error);
}

int bs_pprof_encode_comment(struct bs_pprof_encoder *encoder, const char *text, size_t size,
                            struct bs_error *error)
{
    if (turn_to_any(encoder, error) < 0)
        return -1;
    int64_t index = bs_pprof_bytes_index(&encoder->ids, text, size);
    Bpfscript__Profile fields = BPFSCRIPT__PROFILE__INIT;
    fields.comments = &index;
    fields.n_comments = 1;
    return encode_fields(encoder, &fields, error);
}

int bs_pprof_encode_window(struct bs_pprof_encoder *encoder, double start, double length,
                           struct bs_error *error)
{
    Bpfscript__Profile fields = BPFSCRIPT__PROFILE__INIT;
    fields.has_start_ns = start >= 0;
    fields.start_ns = whole(start);
    fields.has_length_ns = length >= 0;
    fields.length_ns = whole(length);
    return bs_pprof_put_message(&encoder->plain, 0, &fields.base, error);
}

static Bpfscript__ValueType value_type(int64_t name, int64_t unit)
{
    Bpfscript__ValueType type = BPFSCRIPT__VALUE_TYPE__INIT;
    type.has_name = type.has_unit = true;
    type.name = name;
    type.unit = unit;
    return type;
}

int bs_pprof_encode_type(struct bs_pprof_encoder *encoder, const char *name, size_t name_size,
                         const char *unit, size_t unit_size, struct bs_error *error)
{
    if (turn_to_any(encoder, error) < 0)
        return -1;
    struct bs_pprof_ids *ids = &encoder->ids;
    /* pprof tells the two values apart by their names. */
    int64_t counted = bs_pprof_text_index(ids, strcmp(name, "samples") == 0 ? "entries" : "samples");
    Bpfscript__ValueType count = value_type(counted, bs_pprof_text_index(ids, "count"));
    int64_t measured = bs_pprof_bytes_index(ids, name, name_size);
    Bpfscript__ValueType total = value_type(measured, bs_pprof_bytes_index(ids, unit, unit_size));
    Bpfscript__Profile fields = BPFSCRIPT__PROFILE__INIT;
    fields.sample_types = (Bpfscript__ValueType *[]){&count, &total};
    fields.n_sample_types = 2;
    fields.has_default_type = true;
    fields.default_type = measured;
    /* pprof merges only files with equal period types, so the type is written where there is no period too.
     */
    fields.period_type = &total;
    return encode_fields(encoder, &fields, error);
}

int bs_pprof_end_member(struct bs_pprof_encoder *encoder, struct bs_error *error)
{
    /* What one sample of running code stands for. Sampling by frequency changes that, so it is the mean. */
    Bpfscript__Profile fields = BPFSCRIPT__PROFILE__INIT;
    fields.has_period = encoder->running.count > 0;
    fields.period = fields.has_period ? whole(encoder->running.total / encoder->running.count) : 0;
    if (bs_pprof_put_message(&encoder->plain, 0, &fields.base, error) < 0 || leave_table(encoder, error) < 0)
        return -1;
    return bs_gzip_write(&encoder->stream, &encoder->plain, true, &encoder->packed, error);
}
