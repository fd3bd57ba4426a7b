/*
 * The source lines and inlined calls of one binary. A compilation unit is read when an address in it is first
 * asked for, so that the cost follows the code that runs and not the size of the file.
 */
#ifndef BS_DWARF_LINES_H
#define BS_DWARF_LINES_H

#include "core/symbols/debug_files.h"
#include "core/symbols/source.h"

struct bs_dwarf_lines;

struct bs_dwarf_lines *bs_dwarf_lines_new(void);        /* NULL if memory is out */
void bs_dwarf_lines_free(struct bs_dwarf_lines *lines); /* takes NULL */

/* False if bs_dwarf_lines_read has to come first. The strings last as long as `lines`. */
bool bs_dwarf_lines_find(const struct bs_dwarf_lines *lines, uint64_t address, struct bs_source *source);

struct bs_dwarf_files {
    int fd; /* of the file that has the DWARF, which is the same each time; or -1 if that is lost */
    const struct bs_process_root *symfs; /* or NULL */
    const struct bs_binary *binary;
};

/* Reads what the address needs, within `room` bytes for all of `lines`. It belongs in a request's `run`. */
void bs_dwarf_lines_read(struct bs_dwarf_lines *lines, const struct bs_dwarf_files *files, uint64_t address,
                         size_t room);

size_t bs_dwarf_lines_bytes(const struct bs_dwarf_lines *lines);

/* Whether something was left out for want of room. */
bool bs_dwarf_lines_are_too_large(const struct bs_dwarf_lines *lines);

#endif
