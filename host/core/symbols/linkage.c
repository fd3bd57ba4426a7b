#include "core/symbols/linkage.h"

#include <string.h>
#include <unistd.h>

#include "core/symbols/control_flow.h"

#if defined(__x86_64__)
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#else
#define IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#endif

enum {
    BLOCK_BYTES = 1 << 15,
    OVERLAP_BYTES = 8
};

static bool has_interpreter(Elf *elf)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    return false;
}

static Elf_Data *bounded_data(Elf_Scn *section, const GElf_Shdr *header)
{
    return section && header->sh_size <= BS_MAX_ELF_BYTES ? elf_getdata(section, NULL) : NULL;
}

int bs_linkage_read(const struct bs_probed_file *file, struct bs_linkage *linkage, struct bs_error *error)
{
    GElf_Shdr header;
    Elf_Data *data = bounded_data(bs_elf_section_of_type(file->elf, SHT_DYNAMIC, &header), &header);
    bool has_soname = false, is_pie = false;
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        const char *text = elf_strptr(file->elf, header.sh_link, entry.d_un.d_val);
        has_soname |= entry.d_tag == DT_SONAME;
        is_pie |= entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE);
        if (entry.d_tag == DT_RPATH)
            linkage->rpath = text;
        if (entry.d_tag == DT_RUNPATH)
            linkage->runpath = text;
        if (entry.d_tag != DT_NEEDED || !text)
            continue;
        const char **needed = BS_PUSH(&linkage->needed, error);
        if (!needed)
            return -1;
        *needed = text;
    }
    linkage->is_library = data && !is_pie && (has_soname || !has_interpreter(file->elf));
    return 0;
}

int bs_linkage_imports(const struct bs_probed_file *file, bs_imports *imports, struct bs_error *error)
{
    GElf_Shdr table, header;
    Elf_Data *symbols = elf_getdata(bs_elf_section_of_type(file->elf, SHT_DYNSYM, &table), NULL);
    for (Elf_Scn *section = NULL;
         symbols && (section = elf_nextscn(file->elf, section)) && gelf_getshdr(section, &header);) {
        bool is_dynamic = header.sh_type == SHT_RELA && (header.sh_flags & SHF_ALLOC);
        Elf_Data *data = is_dynamic ? bounded_data(section, &header) : NULL;
        GElf_Rela relocation;
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            if (!IS_IMPORT(GELF_R_TYPE(relocation.r_info)) ||
                !gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
                continue;
            struct bs_import *import = BS_PUSH(imports, error);
            if (!import)
                return -1;
            const char *name = elf_strptr(file->elf, table.sh_link, symbol.st_name);
            *import = (struct bs_import){relocation.r_offset, name ? name : ""};
        }
    }
    return 0;
}

static int search_segment(int fd, const GElf_Phdr *segment, uint64_t target, size_t most, bs_addresses *found,
                          struct bs_error *error)
{
    uint8_t block[BLOCK_BYTES + OVERLAP_BYTES];
    for (uint64_t done = 0; done < segment->p_filesz && done < BS_MAX_ELF_BYTES; done += BLOCK_BYTES) {
        memset(block, 0, sizeof(block));
        if (pread(fd, block, sizeof(block), (off_t)(segment->p_offset + done)) <= 0)
            break;
        uint64_t address = segment->p_vaddr + done;
        for (size_t i = 0;
             (i = bs_control_flow_find_jump(block, i, BLOCK_BYTES, address, target)) < BLOCK_BYTES; i++) {
            if (found->count >= most)
                return 0;
            uint64_t *place = BS_PUSH(found, error);
            if (!place)
                return -1;
            *place = address + i;
        }
    }
    return 0;
}

int bs_linkage_references(const struct bs_probed_file *file, uint64_t target, size_t most,
                          bs_addresses *found, struct bs_error *error)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && segment.p_vaddr < BS_MAX_FILE_ADDRESS &&
            search_segment(file->fd, &segment, target, most, found, error) < 0)
            return -1;
    return 0;
}
