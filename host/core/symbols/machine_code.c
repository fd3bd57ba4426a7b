#include "core/symbols/machine_code.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/symbols/module_state.h"
#include "core/system/descriptors.h"

enum {
    BLOCK_BYTES = 16 << 10,
    TABLE_BYTES = 4 << 20,
    DECODED_AT_ONCE = 256,
};

/* The key of each table. */
struct code_key {
    uint64_t module, offset;
};

struct code_block {
    struct code_key key;
    unsigned char bytes[BLOCK_BYTES];
};

struct kept_instruction {
    struct code_key key;
    struct bs_decoded decoded; /* of size 0 where there is none */
};

/* Its offset is doubled, and odd for a return address. */
struct kept_answer {
    struct code_key key;
    struct bs_inferred_rule rule;
};

void bs_machine_code_free(struct bs_machine_code *code)
{
    bs_hash_table_free(&code->blocks);
    bs_hash_table_free(&code->instructions);
    bs_hash_table_free(&code->answers);
}

static struct code_key key_of(struct bs_module *module, uint64_t offset)
{
    if (!module->code_serial)
        module->code_serial = ++module->modules->last_version;
    return (struct code_key){module->code_serial, offset};
}

static void *keep(struct bs_hash_table *table, struct code_key key, size_t size)
{
    if (table->bytes > TABLE_BYTES)
        bs_hash_table_free(table);
    return bs_hash_table_add(table, &key, sizeof(key), size - sizeof(key), SIZE_MAX);
}

struct block_request {
    struct bs_request request;
    struct bs_machine_code *code; /* for `finish` alone */
    struct stat status;
    struct bs_build_id build_id;
    struct code_block block;
};

static void read_block(struct bs_job *job)
{
    struct block_request *asked = (struct block_request *)job;
    struct stat status;
    int fd = bs_handle_open(job->lent[BS_FILE_SLOT], &status);
    if (pread(fd, asked->block.bytes, BLOCK_BYTES, (off_t)asked->block.key.offset) < 0 ||
        bs_elf_contents_were_overwritten(fd, &asked->status, &asked->build_id))
        memset(asked->block.bytes, 0, BLOCK_BYTES);
    bs_close(&fd);
}

static int take_block(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    struct block_request *answer = (struct block_request *)request;
    struct code_block *block =
        request->has_run ? keep(&answer->code->blocks, answer->block.key, sizeof(*block)) : NULL;
    if (block)
        *block = answer->block;
    return 0;
}

static const struct code_block *block_at(struct bs_module *module, uint64_t offset)
{
    static const struct bs_request_type TYPE = {sizeof(struct block_request), read_block, take_block, NULL};
    struct bs_modules *modules = module->modules;
    struct code_key key = key_of(module, offset - offset % BLOCK_BYTES);
    const struct code_block *block = bs_hash_table_find(&modules->machine_code.blocks, &key, sizeof(key));
    struct bs_subject file = {BS_OF_FILE, module->mapped.device, module->mapped.inode};
    struct block_request *asked =
        block || module->handle < 0 ? NULL : bs_requests_begin(modules->requests, &TYPE, file, NULL);
    if (!asked)
        return block;
    asked->code = &modules->machine_code;
    asked->status = module->contents.status;
    asked->build_id = module->build_id;
    asked->block.key = key;
    asked->request.job.lent[BS_FILE_SLOT] = module->handle;
    struct bs_error never;
    bs_requests_make(modules->requests, &asked->request, &never);
    return bs_hash_table_find(&modules->machine_code.blocks, &key, sizeof(key));
}

bool bs_module_read(struct bs_module *module, uint64_t file_offset, void *bytes, size_t size)
{
    module = bs_module_with_contents(module);
    for (size_t done = 0; done < size;) {
        const struct code_block *block = module->contents.elf ? block_at(module, file_offset + done) : NULL;
        if (!block)
            return false;
        size_t start = (file_offset + done) % BLOCK_BYTES, piece = MIN(size - done, BLOCK_BYTES - start);
        memcpy((char *)bytes + done, block->bytes + start, piece);
        done += piece;
    }
    return true;
}

/* Of one segment, by their offsets in the file. */
struct module_instructions {
    struct bs_instructions instructions;
    struct bs_module *module;
    const struct bs_code_segment *segment;
    bool is_incomplete;
};

static void decode_from(struct module_instructions *source, uint64_t offset)
{
    struct bs_hash_table *table = &source->module->modules->machine_code.instructions;
    uint8_t bytes[DECODED_AT_ONCE];
    size_t size = MIN(sizeof(bytes), source->segment->offset + source->segment->size - offset);
    if (source->is_incomplete || !bs_module_read(source->module, offset, bytes, size)) {
        source->is_incomplete = true;
        return;
    }
    bs_decoded_list list = {0};
    struct bs_error ignored;
    /* Without capstone, nothing is decoded. Nor are the zeros of a file that could not be read. */
    if (memcmp(bytes, (uint8_t[sizeof(uint32_t)]){0}, MIN(size, sizeof(uint32_t))) != 0)
        bs_control_flow_decode(bytes, size, offset, &list, &ignored);
    /* Backwards, so that the one that was asked for is there even if the table starts afresh. */
    for (size_t i = list.count; i-- > 0;) {
        struct kept_instruction *kept =
            keep(table, key_of(source->module, list.items[i].address), sizeof(*kept));
        if (kept)
            kept->decoded = list.items[i];
    }
    if (!list.count)
        keep(table, key_of(source->module, offset), sizeof(struct kept_instruction));
    free(list.items);
}

static const struct bs_decoded *instruction_at(struct bs_instructions *instructions, uint64_t offset)
{
    struct module_instructions *source = (struct module_instructions *)instructions;
    if (offset - source->segment->offset >= source->segment->size)
        return NULL;
    const struct bs_hash_table *table = &source->module->modules->machine_code.instructions;
    struct code_key key = key_of(source->module, offset);
    const struct kept_instruction *kept = bs_hash_table_find(table, &key, sizeof(key));
    if (!kept) {
        decode_from(source, offset);
        kept = bs_hash_table_find(table, &key, sizeof(key));
    }
    return kept && kept->decoded.size ? &kept->decoded : NULL;
}

/* The cold part of a function has a symbol of its own, but is entered with the function's frame. */
static void find_function(const struct module_instructions *source, struct bs_inference *question)
{
    const struct bs_module *module = source->module;
    uint64_t shift = source->segment->address - source->segment->offset;
    uint64_t address = question->address - question->follows_call + shift;
    struct bs_extent extent;
    if (bs_elf_symbols_extent(&module->contents.functions, address, &extent) ||
        bs_elf_symbols_extent(&module->debug.functions, address, &extent)) {
        question->end = extent.start + extent.size - shift;
        question->start = strstr(extent.symbol, ".cold") ? question->end : extent.start - shift;
    }
}

struct bs_inferred_rule bs_module_infer_rule(struct bs_module *module, uint64_t file_offset,
                                             bool follows_call)
{
    module = bs_module_with_contents(module);
    struct bs_hash_table *answers = &module->modules->machine_code.answers;
    struct code_key key = key_of(module, file_offset * 2 + follows_call);
    struct kept_answer *kept = bs_hash_table_find(answers, &key, sizeof(key));
    if (kept)
        return kept->rule;
    struct module_instructions source = {
        {instruction_at}, module, bs_module_segment(module, file_offset - follows_call), false};
    if (!source.segment)
        return (struct bs_inferred_rule){0};
    struct bs_inference question = {.address = file_offset, .follows_call = follows_call};
    find_function(&source, &question);
    struct bs_inferred_rule rule = bs_infer_rule(&source.instructions, question);
    if (source.is_incomplete)
        return (struct bs_inferred_rule){0};
    if ((kept = keep(answers, key, sizeof(*kept))))
        kept->rule = rule;
    return rule;
}

bool bs_module_may_return_to(struct bs_module *module, uint64_t file_offset)
{
    uint8_t before[BS_LONGEST_CALL];
    return file_offset < sizeof(before) ||
           !bs_module_read(module, file_offset - sizeof(before), before, sizeof(before)) ||
           bs_control_flow_ends_in_call(before);
}

bool bs_module_returns_from_signal(struct bs_module *module, uint64_t file_offset)
{
#ifdef __x86_64__
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t CODE[] = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05};
#else
    /* mov x8, #SYS_rt_sigreturn; svc #0 */
    static const uint8_t CODE[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4};
#endif
    uint8_t bytes[sizeof(CODE)];
    return bs_module_read(module, file_offset, bytes, sizeof(bytes)) &&
           memcmp(bytes, CODE, sizeof(CODE)) == 0;
}
