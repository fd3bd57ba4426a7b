/* Another user's ELF file: its DWARF lines, its MiniDebugInfo and Go's tables. */
#include <sys/mman.h>
#include <unistd.h>

#include "core/symbols/dwarf_lines.h"
#include "core/symbols/elf_contents.h"
#include "core/symbols/go_functions.h"
#include "fuzz.h"

/* Where the seeds have their code. */
enum {
    CODE_START = 0x1000,
    CODE_END = 0x1200,
    ROOM = 16 << 20,
};

static void look_up(struct bs_elf_contents *contents, struct bs_dwarf_lines *lines,
                    const struct bs_dwarf_files *files, uint64_t address)
{
    struct bs_source source;
    struct bs_go_function function;
    struct bs_rule rule;
    bs_elf_contents_name(contents, address);
    if (bs_go_function_find(&contents->go, address, &function)) {
        bs_go_function_rule(&function, address, &rule);
        bs_go_function_source(&function, address, &source);
    }
    if (!bs_dwarf_lines_find(lines, address, &source))
        bs_dwarf_lines_read(lines, files, address, ROOM);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    struct bs_binary binary = {.path = "/nonexistent/app", .root = &BS_OUR_ROOT};
    struct bs_dwarf_files files = {.fd = memfd_create("binary", 0), .binary = &binary};
    struct bs_elf_contents contents = {0};
    struct bs_dwarf_lines *lines = bs_dwarf_lines_new();
    struct stat status;
    if (write(files.fd, input, size) == (ssize_t)size && fstat(files.fd, &status) == 0)
        bs_elf_contents_read(&contents, files.fd, &status, &binary.build_id);
    for (uint64_t address = CODE_START; contents.elf && address < CODE_END; address += 7)
        look_up(&contents, lines, &files, address);
    bs_dwarf_lines_free(lines);
    bs_elf_contents_free(&contents);
    close(files.fd);
    return 0;
}
