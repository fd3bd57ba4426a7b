#include "core/symbols/plt_stubs.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/demangle.h"
#include "core/symbols/module_state.h"
#include "core/system/descriptors.h"

#if defined(__x86_64__)
enum {
    SLOT_OF_CALL = R_X86_64_JUMP_SLOT,
    SLOT_OF_ADDRESS = R_X86_64_GLOB_DAT,
    SLOT_OF_IFUNC = R_X86_64_IRELATIVE
};
#else
enum {
    SLOT_OF_CALL = R_AARCH64_JUMP_SLOT,
    SLOT_OF_ADDRESS = R_AARCH64_GLOB_DAT,
    SLOT_OF_IFUNC = R_AARCH64_IRELATIVE
};
#endif

enum {
    USUAL_STUB_BYTES = 16,
    LARGEST_STUB_BYTES = 32,
    MAX_NAMES_BYTES = 16 << 20
};

static const char SUFFIX[] = "@plt";

struct bs_stub_sections bs_stub_sections_find(Elf *elf)
{
    static const char *const NAMES[BS_STUB_SECTIONS] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct bs_stub_sections sections = {0};
    for (size_t i = 0; i < BS_STUB_SECTIONS; i++) {
        GElf_Shdr header;
        if (!gelf_getshdr(bs_elf_section(elf, NAMES[i]), &header))
            continue;
        bool has_size = header.sh_entsize >= sizeof(uint64_t) && header.sh_entsize <= LARGEST_STUB_BYTES;
        sections.items[i] = (struct bs_stub_section){header.sh_addr, header.sh_size,
                                                     has_size ? header.sh_entsize : USUAL_STUB_BYTES};
    }
    return sections;
}

struct named_slot {
    uint64_t slot;
    char name[];
};

struct names_request {
    struct bs_request request;
    struct bs_module *module; /* for `finish` alone */
    struct stat status;
    struct bs_build_id build_id;
    struct bs_hash_table by_slot;
};

static void add_name(struct bs_hash_table *by_slot, uint64_t slot, const char *symbol)
{
    if (!symbol || !symbol[0] || by_slot->bytes > MAX_NAMES_BYTES ||
        bs_hash_table_find(by_slot, &slot, sizeof(slot)))
        return;
    char name[BS_MAX_NAME];
    bs_demangle(symbol, name);
    struct named_slot *named =
        bs_hash_table_add(by_slot, &slot, sizeof(slot), strlen(name) + sizeof(SUFFIX), SIZE_MAX);
    if (named)
        stpcpy(stpcpy(named->name, name), SUFFIX);
}

/* They are read at most once, even from a file that has none. */
struct lazy_functions {
    struct bs_elf_symbols symbols;
    bool is_read;
};

static const char *function_at(struct lazy_functions *functions, Elf *elf, uint64_t address)
{
    if (!functions->is_read)
        bs_elf_symbols_read(&functions->symbols, elf);
    functions->is_read = true;
    return bs_elf_symbols_find(&functions->symbols, address);
}

static void read_relocations(Elf *elf, Elf_Data *relocations, struct lazy_functions *functions,
                             struct bs_hash_table *by_slot)
{
    GElf_Shdr table;
    Elf_Data *symbols = elf_getdata(bs_elf_section_of_type(elf, SHT_DYNSYM, &table), NULL);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        GElf_Sym symbol;
        if (type == SLOT_OF_IFUNC)
            add_name(by_slot, relocation.r_offset,
                     function_at(functions, elf, (uint64_t)relocation.r_addend));
        else if ((type == SLOT_OF_CALL || type == SLOT_OF_ADDRESS) &&
                 gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            add_name(by_slot, relocation.r_offset, elf_strptr(elf, table.sh_link, symbol.st_name));
    }
}

void bs_stub_names_read(struct bs_hash_table *by_slot, Elf *elf)
{
    struct lazy_functions functions = {0};
    uint64_t room = BS_MAX_ELF_BYTES;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        if (header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC) || header.sh_size > room)
            continue;
        room -= header.sh_size;
        read_relocations(elf, elf_getdata(section, NULL), &functions, by_slot);
    }
    bs_elf_symbols_free(&functions.symbols);
}

static void read_names(struct bs_job *job)
{
    struct names_request *asked = (struct names_request *)job;
    struct stat status;
    int fd = bs_handle_open(job->lent[BS_FILE_SLOT], &status);
    Elf *elf = fd < 0 ? NULL : bs_elf_open(fd);
    if (elf)
        bs_stub_names_read(&asked->by_slot, elf);
    if (bs_elf_contents_were_overwritten(fd, &asked->status, &asked->build_id))
        bs_hash_table_free(&asked->by_slot);
    elf_end(elf);
    bs_close(&fd);
}

static int take_names(struct bs_request *request, struct bs_error *error)
{
    (void)error;
    struct names_request *answer = (struct names_request *)request;
    struct bs_module *module = answer->module;
    module->stub_names = (struct bs_stub_names){.by_slot = answer->by_slot, .is_read = request->has_run};
    answer->by_slot = (struct bs_hash_table){0};
    if (!module->version)
        bs_module_set_version(module, ++module->modules->last_version);
    bs_module_release(module);
    return 0;
}

static void free_request(struct bs_job *job)
{
    bs_hash_table_free(&((struct names_request *)job)->by_slot);
    free(job);
}

static void ask_for_names(struct bs_module *module)
{
    static const struct bs_request_type TYPE = {sizeof(struct names_request), read_names, take_names,
                                                free_request};
    struct bs_subject file = {BS_OF_FILE, module->mapped.device, module->mapped.inode};
    struct names_request *asked = bs_requests_begin(module->modules->requests, &TYPE, file, NULL);
    if (!asked)
        return;
    asked->module = bs_module_share(module);
    asked->status = module->contents.status;
    asked->build_id = module->build_id;
    asked->request.job.lent[BS_FILE_SLOT] = module->handle;
    module->stub_names.is_asking = true;
    struct bs_error never;
    bs_requests_make(module->modules->requests, &asked->request, &never);
}

/* Through which the stub jumps, or 0. */
static uint64_t slot_of(const uint8_t *stub, size_t size, uint64_t address)
{
    bs_decoded_list list = {0};
    struct bs_error ignored;
    uint64_t slot = 0;
    bs_control_flow_decode(stub, size, address, &list, &ignored);
    for (size_t i = 0; i < list.count && !slot; i++)
        slot = list.items[i].flow == BS_FLOW_JUMP ? list.items[i].data : 0;
    free(list.items);
    return slot;
}

bool bs_module_name_stub(struct bs_module *module, uint64_t address, uint64_t file_offset, const char **name)
{
    const struct bs_stub_section *section = module->contents.stub_sections.items,
                                 *end = section + BS_STUB_SECTIONS;
    while (section < end && address - section->address >= section->size)
        section++;
    if (section == end || module->handle < 0)
        return true;
    if (!module->stub_names.is_read && !module->stub_names.is_asking)
        ask_for_names(module);
    uint8_t stub[LARGEST_STUB_BYTES];
    uint64_t inside = (address - section->address) % section->stub_size;
    if (!module->stub_names.is_read ||
        !bs_module_read(module, file_offset - inside, stub, section->stub_size))
        return false;
    uint64_t slot = slot_of(stub, section->stub_size, address - inside);
    const struct named_slot *named = bs_hash_table_find(&module->stub_names.by_slot, &slot, sizeof(slot));
    *name = named ? named->name : NULL;
    return true;
}
