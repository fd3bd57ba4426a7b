#include "core/symbols/dwarf_image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/symbols/elf_file.h"
#include "core/symbols/packed_section.h"

enum {
    PIECE_BYTES = 4096,
    SECTION_ALIGNMENT = 64 << 10, /* the largest size of a page */
    NAME_BYTES = 32,
};

#define MAX_SECTION_BYTES (16ULL << 30)

static const char *const NAMES[BS_DWARF_SECTIONS] = {
    ".debug_info",        ".debug_str",  ".debug_line",   ".debug_abbrev",   ".debug_line_str",
    ".debug_str_offsets", ".debug_addr", ".debug_ranges", ".debug_rnglists",
};

struct image_head {
    Elf64_Ehdr file;
    Elf64_Shdr none, names_header, sections[BS_DWARF_SECTIONS];
    char names[1 + BS_DWARF_SECTIONS][NAME_BYTES];
};

static void write_head(struct bs_dwarf_image *image)
{
    struct image_head *head = (struct image_head *)image->bytes;
    head->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct image_head, none),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 2 + BS_DWARF_SECTIONS,
        .e_shstrndx = 1,
    };
    head->names_header = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                      .sh_offset = offsetof(struct image_head, names),
                                      .sh_size = sizeof(head->names)};
    for (size_t i = 0; i < BS_DWARF_SECTIONS; i++) {
        snprintf(head->names[i + 1], NAME_BYTES, "%s", NAMES[i]);
        head->sections[i] = (Elf64_Shdr){
            .sh_name = (i + 1) * NAME_BYTES,
            .sh_type = image->sections[i].size ? SHT_PROGBITS : SHT_NOBITS,
            .sh_offset = image->sections[i].offset,
            .sh_size = image->sections[i].size,
        };
    }
}

static bool has_room(struct bs_dwarf_image *image, uint64_t size)
{
    bool fits = size <= image->room && image->whole_bytes + image->piece_bytes <= image->room - size;
    image->is_too_large |= !fits;
    return fits;
}

static bool lay_out(struct bs_dwarf_image *image, Elf *elf, const struct bs_dwarf_image_options *options,
                    struct bs_packed_section *found)
{
    image->size = SECTION_ALIGNMENT;
    for (size_t i = 0; i < BS_DWARF_SECTIONS; i++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof(name), options->is_split ? "%s.dwo" : "%s", NAMES[i]);
        size_t room = image->room - image->whole_bytes;
        if (options->borrowed[i].size || !bs_packed_section_exists(elf, name)) {
            found[i] = (struct bs_packed_section){.size = options->borrowed[i].size};
        } else if (!bs_packed_section_find(&found[i], elf, name, room)) {
            image->is_too_large = found[i].size > room;
            return false;
        }
        bool is_in_pieces = options->reads_pieces && i <= BS_DEBUG_LINE && found[i].packing == BS_UNPACKED &&
                            found[i].header.sh_offset && found[i].size <= MAX_SECTION_BYTES;
        if (!is_in_pieces && !has_room(image, MAX(found[i].size, found[i].packed_size)))
            return false;
        image->whole_bytes += is_in_pieces ? 0 : MAX(found[i].size, found[i].packed_size);
        image->sections[i] = (struct bs_image_section){image->size, found[i].size,
                                                       is_in_pieces ? found[i].header.sh_offset : 0};
        image->size += roundup(found[i].size, SECTION_ALIGNMENT);
    }
    return true;
}

/* The kernel provides a page when it is first written to, so the pieces that are not loaded take no memory.
 */
static bool allocate(struct bs_dwarf_image *image)
{
    void *bytes =
        mmap(NULL, image->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return false;
    image->bytes = bytes;
    madvise(bytes, image->size, MADV_NOHUGEPAGE);
    image->has_piece = calloc(image->size / PIECE_BYTES, sizeof(*image->has_piece));
    return image->has_piece != NULL;
}

static bool fill(struct bs_dwarf_image *image, const struct bs_dwarf_image_options *options,
                 const struct bs_packed_section *found)
{
    for (size_t i = 0; i < BS_DWARF_SECTIONS; i++) {
        const struct bs_image_section *section = &image->sections[i];
        uint8_t *to = image->bytes + section->offset;
        if (!section->size || section->file_offset)
            continue;
        if (options->borrowed[i].size)
            memcpy(to, options->borrowed[i].start, section->size);
        else if (found[i].packing == BS_UNPACKED
                     ? pread(image->fd, to, section->size, (off_t)found[i].header.sh_offset) !=
                           (ssize_t)section->size
                     : !bs_packed_section_unpack(&found[i], to))
            return false;
    }
    write_head(image);
    return true;
}

bool bs_dwarf_image_open(struct bs_dwarf_image *image, int fd, const struct bs_dwarf_image_options *options)
{
    *image = (struct bs_dwarf_image){.room = options->room, .fd = fd};
    struct bs_packed_section found[BS_DWARF_SECTIONS];
    Elf *elf = bs_elf_open(fd);
    if (elf && lay_out(image, elf, options, found) && allocate(image) && fill(image, options, found))
        image->elf = elf_memory((char *)image->bytes, image->size);
    elf_end(elf);
    return image->elf != NULL;
}

void bs_dwarf_image_close(struct bs_dwarf_image *image)
{
    elf_end(image->elf);
    if (image->bytes)
        munmap(image->bytes, image->size);
    free(image->has_piece);
    *image = (struct bs_dwarf_image){0};
}

struct bs_dwarf_bytes bs_dwarf_image_bytes(const struct bs_dwarf_image *image, enum bs_dwarf_section section,
                                           uint64_t offset)
{
    const struct bs_image_section *part = &image->sections[section];
    if (offset >= part->size)
        return (struct bs_dwarf_bytes){0};
    return (struct bs_dwarf_bytes){image->bytes + part->offset + offset, part->size - offset};
}

static void load_pieces(struct bs_dwarf_image *image, const struct bs_image_section *section, uint64_t first,
                        uint64_t limit)
{
    bool *has_piece = image->has_piece + section->offset / PIECE_BYTES;
    for (uint64_t end; first < limit; first = end + 1) {
        for (end = first; end < limit && !has_piece[end];)
            end++;
        uint64_t offset = first * PIECE_BYTES, size = (end - first) * PIECE_BYTES;
        if (!size || !has_room(image, size) ||
            pread(image->fd, image->bytes + section->offset + offset, MIN(size, section->size - offset),
                  (off_t)(section->file_offset + offset)) < 0)
            continue;
        memset(has_piece + first, true, end - first);
        image->piece_bytes += size;
    }
}

void bs_dwarf_image_load(struct bs_dwarf_image *image, const void *start, uint64_t size)
{
    for (size_t i = 0; i <= BS_DEBUG_LINE; i++) {
        const struct bs_image_section *section = &image->sections[i];
        uint64_t offset = (uintptr_t)start - (uintptr_t)image->bytes - section->offset;
        if (section->file_offset && offset < section->size)
            load_pieces(image, section, offset / PIECE_BYTES,
                        howmany(offset + MIN(size, section->size - offset), PIECE_BYTES));
    }
}

void bs_dwarf_image_unload(struct bs_dwarf_image *image)
{
    for (size_t i = 0; i <= BS_DEBUG_LINE; i++)
        if (image->sections[i].file_offset)
            madvise(image->bytes + image->sections[i].offset, image->sections[i].size, MADV_DONTNEED);
    memset(image->has_piece, false, image->size / PIECE_BYTES);
    image->piece_bytes = 0;
}
