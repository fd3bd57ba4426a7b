#include "core/bpf/verifier_log.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/system/kernel_error.h"

enum {
    LOG_BYTES = 256 << 20, /* only the part that the kernel writes takes memory */
    LOG_EVERY_INSTRUCTION = 2,
};

/*
 * A visit is "12: (b7) r1 = 0". It is "12: safe" or "from 5 to 12: safe" where the verifier found that it had
 * been there in the same state. Returns the instruction's index, or -1 for any other line.
 */
static long visited_index(const char *line, bool *is_repeat)
{
    const char *arrival = strncmp(line, "from ", 5) == 0 ? strstr(line, " to ") : NULL;
    const char *digits = arrival ? arrival + 4 : line;
    if (!isdigit((unsigned char)*digits))
        return -1;
    char *rest;
    long index = strtol(digits, &rest, 10);
    *is_repeat = strcmp(rest, ": safe") == 0 || strcmp(rest, " (speculative execution): safe") == 0;
    bool is_visit = *is_repeat || (!arrival && strncmp(rest, ": (", 3) == 0);
    return is_visit && index < BS_MAX_VERIFIED_INSNS ? index : -1;
}

/* Such as "0: R1=ctx() R10=fp0". */
static bool is_state(const char *line)
{
    size_t digits = strspn(line, "0123456789");
    return digits > 0 && strncmp(line + digits, ": R", 3) == 0;
}

static int count_visits(struct bs_verifier_log *log, struct bs_error *error)
{
    /* The log names a source line only when it differs from the one before. */
    const char *source = NULL;
    char *rest = log->text, *line;
    /* Newer kernels list the instructions a few times before they begin, in the same form as visits. */
    do
        line = strsep(&rest, "\n");
    while (line && !is_state(line));

    while ((line = strsep(&rest, "\n"))) {
        if (strncmp(line, "; ", 2) == 0)
            source = line + 2;
        bool is_repeat;
        long index = visited_index(line, &is_repeat);
        if (index < 0)
            continue;
        while (log->instructions.count <= (size_t)index) {
            struct bs_visited_instruction *added = BS_PUSH(&log->instructions, error);
            if (!added)
                return -1;
            *added = (struct bs_visited_instruction){0};
        }
        log->instructions.items[index].visits++;
        if (!is_repeat && source)
            log->instructions.items[index].source = source;
    }
    return 0;
}

int bs_verifier_log_read(struct bs_verifier_log *log, struct bs_object *object, size_t program,
                         struct bs_error *error)
{
    log->text = calloc(1, LOG_BYTES);
    if (!log->text)
        return bs_fail_memory(error);
    struct bpf_program *logged = object->programs.items[program];
    bpf_program__set_log_buf(logged, log->text, LOG_BYTES);
    bpf_program__set_log_level(logged, LOG_EVERY_INSTRUCTION);
    int result = bpf_object__load(object->file);
    /* This also takes libbpf's complaints, which would otherwise be shown with a later error. */
    if (result < 0)
        bs_fail_kernel(error, result, BS_NEEDS_TRACING, "cannot load %s", bpf_program__name(logged));
    if (result < 0 && !log->text[0])
        return -1;
    log->is_cut = strlen(log->text) >= LOG_BYTES - 1;
    return count_visits(log, error);
}

void bs_verifier_log_clear(struct bs_verifier_log *log)
{
    free(log->text);
    free(log->instructions.items);
    *log = (struct bs_verifier_log){0};
}

static int append_lines(const struct btf *btf, const struct bpf_line_info *records, uint32_t count,
                        bs_object_lines *lines, struct bs_error *error)
{
    for (uint32_t i = 0; i < count; i++) {
        struct bs_object_line *line = BS_PUSH(lines, error);
        if (!line)
            return -1;
        line->file = btf__name_by_offset(btf, records[i].file_name_off) ?: "";
        line->source = btf__name_by_offset(btf, records[i].line_off) ?: "";
        line->number = BPF_LINE_INFO_LINE_NUM(records[i].line_col);
    }
    return 0;
}

int bs_object_source_lines(const struct bs_object *object, size_t program, bs_object_lines *lines,
                           struct bs_error *error)
{
    struct bs_object_program loaded;
    if (bs_object_program(object, program, &loaded, error) < 0)
        return -1;
    const struct btf *btf = bpf_object__btf(object->file);
    uint32_t count = loaded.info.nr_line_info;
    if (!btf || count == 0)
        return 0;
    struct bpf_line_info *records = calloc(count, sizeof(*records));
    if (!records)
        return bs_fail_memory(error);

    struct bpf_prog_info info = {
        .nr_line_info = count, .line_info_rec_size = sizeof(*records), .line_info = (uintptr_t)records};
    uint32_t size = sizeof(info);
    int result = bpf_obj_get_info_by_fd(loaded.fd, &info, &size) < 0
                     ? bs_fail_errno(error, errno, "cannot read the lines of %s", loaded.name)
                     : append_lines(btf, records, count, lines, error);
    free(records);
    return result;
}
