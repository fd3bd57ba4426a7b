#include "core/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/formats/gzip.h"
#include "core/system/descriptors.h"

enum {
    CHUNK = 128 * 1024
};

static const uint64_t MOST_FILE_BYTES = 16ULL << 30, MOST_KEPT_BYTES = 2ULL << 30;

/* What any file may hold, and what a large one may hold for each of its bytes. */
struct input_limit {
    uint64_t least, per_byte;
};

static const struct input_limit UNPACKED_BYTES = {1 << 30, 200}, STACKS = {5000000, 1},
                                FRAMES = {200000000, 100}, TEXT_BYTES = {1 << 30, 1000},
                                HEADER_BYTES = {16 << 20, 10};

struct bs_input {
    int fd;             /* -1 once `raw` holds all the rest */
    bool keeps_raw;     /* `raw` begins where the file does */
    uint64_t size;      /* of the file, as far as that is known */
    uint64_t raw_total; /* read from it */
    bs_bytes raw, ready;
    size_t raw_used, ready_used;

    bool is_gzip, is_in_member;
    z_stream stream;
    uint64_t total;       /* of the bytes that were made ready */
    uint64_t whole_total; /* of those in whole members */
    uint64_t end;         /* at which to stop, or 0 */
    bool has_ended, has_failed;
    struct bs_error failure; /* is raised once the bytes before it are used up */
};

static uint64_t allowed(const struct bs_input *input, struct input_limit limit)
{
    return MAX(limit.least, limit.per_byte * input->size);
}

static void drop_used(bs_bytes *bytes, size_t *used)
{
    if (!*used)
        return;
    bytes->count -= *used;
    memmove(bytes->items, bytes->items + *used, bytes->count);
    *used = 0;
}

/* Returns whether there was more. */
static int read_raw(struct bs_input *input, struct bs_error *error)
{
    if (input->fd < 0)
        return 0;
    if (!input->keeps_raw)
        drop_used(&input->raw, &input->raw_used);
    if (input->size > MOST_FILE_BYTES || input->raw.count > MOST_KEPT_BYTES)
        return bs_fail(error, BS_LIMIT, "is larger than the limit of %" PRIu64 " GiB",
                       (input->keeps_raw ? MOST_KEPT_BYTES : MOST_FILE_BYTES) >> 30);
    if (bs_bytes_reserve(&input->raw, CHUNK, error) < 0)
        return -1;
    ssize_t length = TEMP_FAILURE_RETRY(read(input->fd, input->raw.items + input->raw.count, CHUNK));
    if (length < 0)
        return bs_fail_errno(error, errno, "cannot be read");
    if (length == 0 && input->keeps_raw)
        bs_close(&input->fd);
    input->raw.count += length;
    input->raw_total += length;
    input->size = MAX(input->size, input->raw_total);
    return length > 0;
}

static int recognize_gzip(struct bs_input *input, struct bs_error *error)
{
    int more = 1;
    while (input->raw.count < 2 && more > 0)
        more = read_raw(input, error);
    if (more < 0)
        return -1;
    input->is_gzip = input->raw.count >= 2 && memcmp(input->raw.items, "\x1f\x8b", 2) == 0;
    if (input->is_gzip && inflateInit2(&input->stream, BS_GZIP_WINDOW) != Z_OK)
        return bs_fail_memory(error);
    return 0;
}

static void add_ready(struct bs_input *input, size_t size)
{
    input->ready.count += size;
    input->total += size;
}

static int unpack(struct bs_input *input, size_t available, size_t room, struct bs_error *error)
{
    z_stream *stream = &input->stream;
    if (!input->is_in_member)
        inflateReset(stream);
    stream->next_in = (const Bytef *)input->raw.items + input->raw_used;
    stream->avail_in = available;
    stream->next_out = (Bytef *)input->ready.items + input->ready.count;
    stream->avail_out = room;
    int status = inflate(stream, Z_NO_FLUSH);
    input->raw_used += available - stream->avail_in;
    add_ready(input, room - stream->avail_out);
    input->is_in_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        input->whole_total = input->total;
    else if (status == Z_MEM_ERROR)
        return bs_fail_memory(error);
    else if (status == Z_BUF_ERROR)
        return bs_fail(error, BS_BAD_DATA, "is cut short");
    else if (status != Z_OK)
        return bs_fail(error, BS_BAD_DATA, "is damaged (gzip: %s)", stream->msg ? stream->msg : "bad data");
    if (input->total > allowed(input, UNPACKED_BYTES))
        return bs_fail(error, BS_LIMIT, "unpacks to more than the limit of %" PRIu64 " MiB",
                       allowed(input, UNPACKED_BYTES) >> 20);
    return 0;
}

static int make_more_ready(struct bs_input *input, struct bs_error *error)
{
    if (!input->is_gzip && !input->total && recognize_gzip(input, error) < 0)
        return -1;
    if (input->raw_used == input->raw.count && read_raw(input, error) < 0)
        return -1;
    size_t available = MIN(input->raw.count - input->raw_used, (size_t)CHUNK);
    size_t room = input->end ? MIN(input->end - input->total, (uint64_t)CHUNK) : CHUNK;
    input->has_ended = !room || (!available && !input->is_in_member);
    if (input->has_ended)
        return 0;
    drop_used(&input->ready, &input->ready_used);
    if (bs_bytes_reserve(&input->ready, CHUNK, error) < 0)
        return -1;
    if (input->is_gzip)
        return unpack(input, available, room, error);
    memcpy(input->ready.items + input->ready.count, input->raw.items + input->raw_used, available);
    input->raw_used += available;
    add_ready(input, available);
    return 0;
}

int bs_input_peek(struct bs_input *input, size_t wanted, struct bs_wire *bytes, struct bs_error *error)
{
    while (input->ready.count - input->ready_used < wanted && !input->has_ended) {
        if (input->has_failed) {
            *error = input->failure;
            return -1;
        }
        input->has_failed = make_more_ready(input, &input->failure) < 0;
    }
    const uint8_t *ready = (const uint8_t *)(input->ready.items ? input->ready.items : "");
    *bytes = (struct bs_wire){ready + input->ready_used, ready + input->ready.count};
    return 0;
}

void bs_input_consume(struct bs_input *input, size_t size)
{
    input->ready_used += size;
}

int bs_input_rewind(struct bs_input *input, bool is_last_time, struct bs_error *error)
{
    if (!input->keeps_raw) {
        if (lseek(input->fd, 0, SEEK_SET) < 0)
            return bs_fail_errno(error, errno, "cannot be read again");
        input->raw.count = input->raw_total = 0;
    }
    /* A file that is still growing must look the same each time. */
    if (input->has_ended && !input->end && input->is_gzip)
        input->end = input->total;
    input->keeps_raw &= !is_last_time;
    input->raw_used = input->ready_used = input->ready.count = 0;
    input->total = input->whole_total = 0;
    input->is_in_member = input->has_ended = input->has_failed = false;
    return 0;
}

bool bs_input_drop_last_member(struct bs_input *input)
{
    if (!input->whole_total || !input->is_in_member)
        return false;
    input->end = input->whole_total;
    return true;
}

void bs_input_restore_last_member(struct bs_input *input)
{
    input->end = 0;
    input->has_ended = false;
}

int bs_input_check_limits(const struct bs_input *input, uint64_t stacks, uint64_t frames,
                          struct bs_error *error)
{
    if (stacks <= allowed(input, STACKS) && frames <= allowed(input, FRAMES))
        return 0;
    return bs_fail(error, BS_LIMIT,
                   "holds more than the limit of %" PRIu64 " million stacks, or of %" PRIu64
                   " million frames in all",
                   allowed(input, STACKS) / 1000000, allowed(input, FRAMES) / 1000000);
}

static int check_bytes(const struct bs_input *input, uint64_t bytes, struct input_limit limit,
                       const char *what, struct bs_error *error)
{
    if (bytes <= allowed(input, limit))
        return 0;
    return bs_fail(error, BS_LIMIT, "holds more than the limit of %" PRIu64 " MiB of %s",
                   allowed(input, limit) >> 20, what);
}

int bs_input_check_text(const struct bs_input *input, uint64_t bytes, struct bs_error *error)
{
    return check_bytes(input, bytes, TEXT_BYTES, "text in its frames and labels", error);
}

int bs_input_check_header(const struct bs_input *input, uint64_t bytes, struct bs_error *error)
{
    return check_bytes(input, bytes, HEADER_BYTES, "comments and sample types", error);
}

static struct bs_input *new_input(struct bs_error *error)
{
    struct bs_input *input = calloc(1, sizeof(*input));
    if (!input) {
        bs_fail_memory(error);
        return NULL;
    }
    input->fd = -1;
    input->keeps_raw = true;
    return input;
}

/* Returns an errno, or 0. */
static int open_file(struct bs_input *input, const char *path)
{
    struct stat status;
    input->fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (input->fd < 0 || fstat(input->fd, &status) < 0 || fcntl(input->fd, F_SETFL, 0) < 0)
        return errno;
    input->keeps_raw = !S_ISREG(status.st_mode);
    input->size = input->keeps_raw ? 0 : status.st_size;
    return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

struct bs_input *bs_input_open(const char *path, struct bs_error *error)
{
    struct bs_input *input = new_input(error);
    int code = input ? open_file(input, path) : 0;
    if (!code)
        return input;
    bs_fail_errno(error, code, "cannot read %s", path);
    bs_input_free(input);
    return NULL;
}

struct bs_input *bs_input_open_bytes(const char *bytes, size_t size, struct bs_error *error)
{
    struct bs_input *input = new_input(error);
    if (!input)
        return NULL;
    if (bs_bytes_reserve(&input->raw, size + 1, error) < 0) {
        bs_input_free(input);
        return NULL;
    }
    memcpy(input->raw.items, bytes, size);
    input->size = input->raw.count = size;
    return input;
}

void bs_input_free(struct bs_input *input)
{
    bs_close(&input->fd);
    inflateEnd(&input->stream);
    free(input->raw.items);
    free(input->ready.items);
    free(input);
}
