/* The USDT points of a file, from the notes that <sys/sdt.h> leaves in it. */
#ifndef BS_USDT_NOTES_H
#define BS_USDT_NOTES_H

#include "core/symbols/probed_file.h"

/* One site of a point. Its strings last as long as the file. */
struct bs_usdt_note {
    const char *provider, *name, *operands;
    uint64_t address;
    uint64_t semaphore; /* its address, or 0 */
    bool is_nop;        /* the code there is what <sys/sdt.h> puts, and so is surely an instruction */
};

typedef BS_ARRAY(struct bs_usdt_note) bs_usdt_notes;

/* Appends them, but not a damaged note, nor that of a function which the linker dropped. */
int bs_usdt_notes_read(const struct bs_probed_file *file, bs_usdt_notes *notes, struct bs_error *error);

#endif
