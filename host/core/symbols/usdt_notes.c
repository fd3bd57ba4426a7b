#include "core/symbols/usdt_notes.h"

#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)
static const char *const NOPS[] = {"\x90", "\x0f\x1f\x44"};
#else
static const char *const NOPS[] = {"\x1f\x20\x03\xd5"};
#endif

static const char OWNER[] = "stapsdt";

enum {
    NOTE_TYPE = 3
};

static bool is_nop(int fd, int64_t offset)
{
    char code[4] = {0};
    bool is_read = pread(fd, code, sizeof(code), offset) > 0;
    for (size_t i = 0; is_read && i < BS_LENGTH(NOPS); i++)
        if (memcmp(code, NOPS[i], strlen(NOPS[i])) == 0)
            return true;
    return false;
}

/* `base` is where the section .stapsdt.base lies now, or 0. Prelinking moves it, and leaves notes alone. */
static bool parse(const char *bytes, size_t size, uint64_t base, struct bs_usdt_note *note)
{
    struct {
        uint64_t site, base, semaphore;
    } linked;
    if (size < sizeof(linked))
        return false;
    memcpy(&linked, bytes, sizeof(linked));
    uint64_t moved = base && linked.base ? base - linked.base : 0;
    note->address = linked.site + moved;
    note->semaphore = linked.semaphore ? linked.semaphore + moved : 0;
    const char *next = bytes + sizeof(linked), *end = bytes + size;
    const char **strings[] = {&note->provider, &note->name, &note->operands};
    for (size_t i = 0; i < BS_LENGTH(strings); i++) {
        *strings[i] = next;
        if (!(next = memchr(next, '\0', (size_t)(end - next))))
            return false;
        next++;
    }
    return linked.site != 0 && note->semaphore < BS_MAX_FILE_ADDRESS;
}

int bs_usdt_notes_read(const struct bs_probed_file *file, bs_usdt_notes *notes, struct bs_error *error)
{
    GElf_Shdr header;
    uint64_t base = gelf_getshdr(bs_elf_section(file->elf, ".stapsdt.base"), &header) ? header.sh_addr : 0;
    Elf_Scn *section = bs_elf_section(file->elf, ".note.stapsdt");
    bool is_note = gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE;
    Elf_Data *data = is_note ? elf_getdata(section, NULL) : NULL;
    GElf_Nhdr about;
    for (size_t next = 0, owner, body; data && (next = gelf_getnote(data, next, &about, &owner, &body));) {
        const char *bytes = data->d_buf;
        struct bs_usdt_note note;
        if (about.n_type != NOTE_TYPE || about.n_namesz != sizeof(OWNER) ||
            memcmp(bytes + owner, OWNER, sizeof(OWNER)) != 0 ||
            !parse(bytes + body, about.n_descsz, base, &note))
            continue;
        int64_t offset = bs_probed_file_offset(file, note.address, 1, PF_X);
        if (offset < 0)
            continue;
        note.is_nop = is_nop(file->fd, offset);
        struct bs_usdt_note *added = BS_PUSH(notes, error);
        if (!added)
            return -1;
        *added = note;
    }
    return 0;
}
