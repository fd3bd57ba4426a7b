#include "core/symbols/bpf_jit.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/system/descriptors.h"
#include "core/system/kernel_error.h"

/* The arrays that the kernel fills; `info` has their lengths. */
struct answer {
    struct bpf_prog_info info;
    uint64_t *addresses, *line_addresses;
    uint32_t *sizes;
    struct bpf_func_info *functions;
    struct bpf_line_info *lines;
    uint8_t *code;
    struct btf *btf;
};

static void free_answer(struct answer *answer)
{
    free(answer->addresses);
    free(answer->line_addresses);
    free(answer->sizes);
    free(answer->functions);
    free(answer->lines);
    free(answer->code);
    btf__free(answer->btf);
}

static void *offer(__u64 *pointer, __u32 *count, size_t wanted, size_t size)
{
    void *array = calloc(wanted + 1, size);
    *pointer = (uintptr_t)array;
    *count = wanted;
    return array;
}

static bool offer_details(struct answer *answer, const struct bpf_prog_info *sizes)
{
    struct bpf_prog_info *info = &answer->info;
    info->func_info_rec_size = sizeof(*answer->functions);
    info->line_info_rec_size = sizeof(*answer->lines);
    info->jited_line_info_rec_size = sizeof(*answer->line_addresses);
    answer->functions =
        offer(&info->func_info, &info->nr_func_info, sizes->nr_func_info, info->func_info_rec_size);
    answer->lines =
        offer(&info->line_info, &info->nr_line_info, sizes->nr_line_info, info->line_info_rec_size);
    answer->line_addresses =
        offer(&info->jited_line_info, &info->nr_jited_line_info, sizes->nr_line_info, sizeof(uint64_t));
    answer->code = offer(&info->jited_prog_insns, &info->jited_prog_len, sizes->jited_prog_len, 1);
    return answer->functions && answer->lines && answer->line_addresses && answer->code;
}

/* Leaves the cause of a failure in errno. */
static int ask(int fd, bool details, struct answer *answer)
{
    struct bpf_prog_info sizes = {0}, *info = &answer->info;
    if (bpf_obj_get_info_by_fd(fd, &sizes, &(__u32){sizeof(sizes)}) < 0)
        return -1;
    size_t count = sizes.nr_jited_func_lens;
    answer->addresses = offer(&info->jited_ksyms, &info->nr_jited_ksyms, count, sizeof(uint64_t));
    answer->sizes = offer(&info->jited_func_lens, &info->nr_jited_func_lens, count, sizeof(uint32_t));
    if (!answer->addresses || !answer->sizes || (details && !offer_details(answer, &sizes)))
        return -1;
    if (bpf_obj_get_info_by_fd(fd, info, &(__u32){sizeof(*info)}) < 0)
        return -1;
    if (details && info->btf_id)
        answer->btf = btf__load_from_kernel_by_id(info->btf_id);
    return 0;
}

static const char *keep(struct bs_bpf_jit *jit, const char *string)
{
    string = string ? string : "";
    return bs_hash_table_add(&jit->strings, string, strlen(string) + 1, 0, SIZE_MAX);
}

static const char *keep_function_name(struct bs_bpf_jit *jit, const struct answer *answer, size_t index)
{
    if (answer->btf && index < answer->info.nr_func_info) {
        const struct btf_type *type = btf__type_by_id(answer->btf, answer->functions[index].type_id);
        if (type)
            return keep(jit, btf__name_by_offset(answer->btf, type->name_off));
    }
    char name[64];
    int length = answer->info.name[0] ? snprintf(name, sizeof(name), "%s", answer->info.name)
                                      : snprintf(name, sizeof(name), "prog_%u", jit->id);
    if (index > 0)
        snprintf(name + length, sizeof(name) - length, ".%zu", index);
    return keep(jit, name);
}

static int copy_functions(struct bs_bpf_jit *jit, struct answer *answer)
{
    size_t count = answer->info.jited_prog_len ? answer->info.nr_jited_func_lens : 0;
    jit->name = keep_function_name(jit, answer, 0);
    jit->functions = calloc(count + 1, sizeof(*jit->functions));
    if (!jit->name || !jit->functions)
        return -1;
    /* The kernel clears the pointer to an array that it will not show. */
    if (answer->info.jited_prog_insns) {
        jit->code = answer->code;
        answer->code = NULL;
    }
    for (size_t offset = 0; jit->function_count < count; offset += answer->sizes[jit->function_count++]) {
        struct bs_bpf_jit_function *function = &jit->functions[jit->function_count];
        function->address = answer->addresses[jit->function_count];
        function->size = answer->sizes[jit->function_count];
        function->code = jit->code ? jit->code + offset : NULL;
        function->name = keep_function_name(jit, answer, jit->function_count);
        if (!function->name)
            return -1;
    }
    return 0;
}

static int compare_lines(const void *left, const void *right)
{
    const struct bs_bpf_jit_line *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static int copy_lines(struct bs_bpf_jit *jit, const struct answer *answer)
{
    size_t count = answer->btf ? answer->info.nr_jited_line_info : 0;
    jit->lines = calloc(count + 1, sizeof(*jit->lines));
    if (!jit->lines)
        return -1;
    for (size_t i = 0; i < count; i++) {
        const struct bpf_line_info *info = &answer->lines[i];
        uint64_t address = answer->line_addresses[i];
        /* Code that the compiler gives no line stays with the line before. A line may also have no code. */
        if (!address || !BPF_LINE_INFO_LINE_NUM(info->line_col) || address == answer->line_addresses[i + 1])
            continue;
        struct bs_bpf_jit_line *line = &jit->lines[jit->line_count++];
        line->address = address;
        line->number = BPF_LINE_INFO_LINE_NUM(info->line_col);
        line->file = keep(jit, btf__name_by_offset(answer->btf, info->file_name_off));
        line->text = keep(jit, btf__name_by_offset(answer->btf, info->line_off));
        if (!line->file || !line->text)
            return -1;
    }
    qsort(jit->lines, jit->line_count, sizeof(*jit->lines), compare_lines);
    return 0;
}

static int fill(struct bs_bpf_jit *jit, bool details, struct bs_error *error)
{
    struct answer answer = {0};
    int fd = bpf_prog_get_fd_by_id(jit->id), result = 0;
    if (fd < 0 || ask(fd, details, &answer) < 0)
        result =
            bs_fail_kernel(error, errno, BS_NEEDS_SYS_ADMIN, "cannot read the code of program %u", jit->id);
    else if (copy_functions(jit, &answer) < 0 || copy_lines(jit, &answer) < 0)
        result = bs_fail_memory(error);
    jit->load_time = answer.info.load_time;
    jit->has_btf = answer.info.nr_line_info > 0;
    free_answer(&answer);
    bs_close(&fd);
    return result;
}

struct bs_bpf_jit *bs_bpf_jit_read(uint32_t id, bool details, struct bs_error *error)
{
    struct bs_bpf_jit *jit = calloc(1, sizeof(*jit));
    if (!jit) {
        bs_fail_memory(error);
        return NULL;
    }
    jit->id = id;
    if (fill(jit, details, error) < 0) {
        bs_bpf_jit_free(jit);
        return NULL;
    }
    return jit;
}

void bs_bpf_jit_free(struct bs_bpf_jit *jit)
{
    if (!jit)
        return;
    bs_hash_table_free(&jit->strings);
    free(jit->functions);
    free(jit->lines);
    free(jit->code);
    free(jit);
}

const struct bs_bpf_jit_function *bs_bpf_jit_function_at(const struct bs_bpf_jit *jit, uint64_t address)
{
    for (size_t i = 0; i < jit->function_count; i++) {
        if (address - jit->functions[i].address < jit->functions[i].size)
            return &jit->functions[i];
    }
    return NULL;
}

const struct bs_bpf_jit_line *bs_bpf_jit_line_at(const struct bs_bpf_jit *jit,
                                                 const struct bs_bpf_jit_function *function, uint64_t address)
{
    size_t low = 0, high = jit->line_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (jit->lines[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && jit->lines[low - 1].address >= function->address ? &jit->lines[low - 1] : NULL;
}

#if defined(__x86_64__)
static uint64_t decode_call(const uint8_t *end, size_t room, uint64_t address)
{
    enum {
        CALL = 0xe8,
        CALL_SIZE = 5
    };
    int32_t distance;
    if (room < CALL_SIZE || end[-CALL_SIZE] != CALL)
        return 0;
    memcpy(&distance, end - sizeof(distance), sizeof(distance));
    return address + distance;
}
#else
/* A near call is BL. A far one is BLR, after a MOVN and two MOVKs that set 16 bits each. */
static uint64_t decode_call(const uint8_t *end, size_t room, uint64_t address)
{
    uint32_t words[4];
    if (room < sizeof(words))
        return 0;
    memcpy(words, end - sizeof(words), sizeof(words));
    if (words[3] >> 26 == 0x25)
        return address - 4 + (int64_t)((int32_t)(words[3] << 6) >> 6) * 4;
    if (words[3] >> 10 != 0x358fc0 || words[0] >> 21 != 0x494 || words[1] >> 21 != 0x795 ||
        words[2] >> 21 != 0x796)
        return 0;
    uint64_t parts[3] = {~words[0] >> 5 & 0xffff, words[1] >> 5 & 0xffff, words[2] >> 5 & 0xffff};
    return 0xffffULL << 48 | parts[2] << 32 | parts[1] << 16 | parts[0];
}
#endif

uint64_t bs_bpf_jit_callee(const struct bs_bpf_jit_function *function, uint64_t address)
{
    size_t offset = address - function->address;
    return function->code && offset <= function->size ? decode_call(function->code + offset, offset, address)
                                                      : 0;
}
