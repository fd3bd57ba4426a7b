#include "core/symbols/elf_contents.h"

#include <stdlib.h>
#include <string.h>

#include "core/symbols/mini_debug_info.h"
#include "core/symbols/packed_section.h"

enum {
    /* arm64's PLT opens with the way into the dynamic linker, which pushes registers. */
    PLT_HEADER_BYTES = 32
};

bool bs_elf_contents_identify(int fd, struct bs_build_id *id)
{
    Elf *elf = bs_elf_open(fd);
    bool is_elf = elf != NULL;
    *id = is_elf ? bs_elf_build_id(elf) : (struct bs_build_id){""};
    elf_end(elf);
    return is_elf;
}

static void read_segments(struct bs_elf_contents *contents)
{
    GElf_Ehdr header;
    GElf_Phdr segment;
    contents->entry = gelf_getehdr(contents->elf, &header) ? header.e_entry : 0;
    for (int i = 0;
         contents->segment_count < BS_MAX_CODE_SEGMENTS && gelf_getphdr(contents->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD)
            contents->limit = segment.p_vaddr + segment.p_memsz;
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            contents->segments[contents->segment_count++] =
                (struct bs_code_segment){segment.p_offset, segment.p_filesz, segment.p_vaddr};
    }
}

static void find_stubs(struct bs_elf_contents *contents)
{
    GElf_Shdr header;
    if (!gelf_getshdr(bs_elf_section(contents->elf, ".plt"), &header))
        return;
    contents->stubs_start = header.sh_addr + PLT_HEADER_BYTES;
    contents->stubs_limit = header.sh_addr + header.sh_size;
}

bool bs_elf_contents_were_overwritten(int fd, const struct stat *then, const struct bs_build_id *id)
{
    struct stat now;
    struct bs_build_id present;
    if (fstat(fd, &now) < 0 || now.st_size != then->st_size)
        return true;
    if (memcmp(&now.st_mtim, &then->st_mtim, sizeof(now.st_mtim)) == 0)
        return false;
    return !id->text[0] || !bs_elf_contents_identify(fd, &present) || strcmp(present.text, id->text) != 0;
}

static void read_debug_parts(struct bs_elf_contents *contents)
{
    bs_elf_symbols_read(&contents->functions, contents->elf);
    bs_cfi_read(&contents->cfi, contents->elf);
    contents->has_lines = bs_packed_section_exists(contents->elf, ".debug_line");
}

void bs_elf_contents_read(struct bs_elf_contents *contents, int fd, const struct stat *status,
                          const struct bs_build_id *id)
{
    if (fd < 0 || !(contents->elf = bs_elf_open(fd)))
        return;
    read_segments(contents);
    contents->python = bs_python_binary_read(contents->elf);
    find_stubs(contents);
    contents->stub_sections = bs_stub_sections_find(contents->elf);
    contents->link = bs_elf_debug_link(contents->elf);
    contents->status = *status;
    read_debug_parts(contents);
    if ((contents->mini_elf = bs_mini_debug_info_open(contents->elf)))
        bs_elf_symbols_read(&contents->mini_functions, contents->mini_elf);
    contents->go = bs_go_module_read(contents->elf);
    elf_cntl(contents->elf, ELF_C_FDDONE);
    if (bs_elf_contents_were_overwritten(fd, status, id))
        bs_elf_contents_free(contents);
}

void bs_elf_contents_read_debug(struct bs_elf_contents *contents, int fd)
{
    if (fd < 0 || fstat(fd, &contents->status) < 0 || !(contents->elf = bs_elf_open(fd)))
        return;
    read_debug_parts(contents);
    elf_cntl(contents->elf, ELF_C_FDDONE);
}

const char *bs_elf_contents_name(struct bs_elf_contents *contents, uint64_t address)
{
    const char *name = bs_elf_symbols_find(&contents->functions, address);
    return name ? name : bs_elf_symbols_find(&contents->mini_functions, address);
}

struct bs_variable bs_elf_contents_variable(struct bs_elf_contents *contents, uint64_t address)
{
    if (contents->elf && !contents->has_read_variables) {
        bs_elf_symbols_read_variables(&contents->variables, contents->elf);
        contents->has_read_variables = true;
    }
    struct bs_extent extent;
    if (!bs_elf_symbols_extent(&contents->variables, address, &extent))
        return (struct bs_variable){0};
    return (struct bs_variable){bs_elf_symbols_find(&contents->variables, address), address - extent.start};
}

void bs_elf_contents_free(struct bs_elf_contents *contents)
{
    free(contents->python);
    bs_elf_symbols_free(&contents->variables);
    bs_elf_symbols_free(&contents->functions);
    bs_elf_symbols_free(&contents->mini_functions);
    elf_end(contents->mini_elf);
    bs_cfi_free(&contents->cfi);
    elf_end(contents->elf);
    *contents = (struct bs_elf_contents){0};
}
