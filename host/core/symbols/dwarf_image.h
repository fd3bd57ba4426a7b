/*
 * The DWARF of one file, as libdw gets to see it. Given the file, libdw would map it or read it whole, unpack
 * sections that lines have no need of, and open any path that it names. So it gets an ELF image in memory,
 * with only the needed sections. The largest of those are read piece by piece, unless they are compressed.
 */
#ifndef BS_DWARF_IMAGE_H
#define BS_DWARF_IMAGE_H

#include <elfutils/libdw.h>
#include <stdbool.h>

enum bs_dwarf_section {
    BS_DEBUG_INFO,
    BS_DEBUG_STR,
    BS_DEBUG_LINE, /* the last that is read in pieces */
    BS_DEBUG_ABBREV,
    BS_DEBUG_LINE_STR,
    BS_DEBUG_STR_OFFSETS,
    BS_DEBUG_ADDR,
    BS_DEBUG_RANGES,
    BS_DEBUG_RNGLISTS,
    BS_DWARF_SECTIONS
};

struct bs_dwarf_bytes {
    const uint8_t *start;
    uint64_t size;
};

/* A zeroed value can be closed. */
struct bs_dwarf_image {
    uint8_t *bytes;
    size_t size;
    struct bs_image_section {
        uint64_t offset, size; /* in the image */
        uint64_t file_offset;  /* 0 unless it is read in pieces */
    } sections[BS_DWARF_SECTIONS];
    bool *has_piece;
    size_t whole_bytes, piece_bytes; /* that have been read */
    size_t room;                     /* for both */
    bool is_too_large;               /* something found no room */
    int fd;                          /* from which pieces are read; the caller's to set */
    Elf *elf;
};

struct bs_dwarf_image_options {
    size_t room;
    bool reads_pieces;
    bool is_split;                                     /* a .dwo file */
    struct bs_dwarf_bytes borrowed[BS_DWARF_SECTIONS]; /* from a split file's skeleton */
};

/* Close it even after a failure. */
bool bs_dwarf_image_open(struct bs_dwarf_image *image, int fd, const struct bs_dwarf_image_options *options);
void bs_dwarf_image_close(struct bs_dwarf_image *image);

/* A section from an offset on. What has not been loaded reads as zeros. */
struct bs_dwarf_bytes bs_dwarf_image_bytes(const struct bs_dwarf_image *image, enum bs_dwarf_section section,
                                           uint64_t offset);

/* Loads up to `size` bytes at a pointer that libdw gave, which may be into another image or NULL. */
void bs_dwarf_image_load(struct bs_dwarf_image *image, const void *start, uint64_t size);

/* Gives back the memory of the pieces. */
void bs_dwarf_image_unload(struct bs_dwarf_image *image);

#endif
