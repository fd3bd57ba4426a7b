/* Another user's ELF file, as we search it for probes: its USDT notes, functions, code, linkage and DWARF. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/symbols/control_flow.h"
#include "core/symbols/function_search.h"
#include "core/symbols/linkage.h"
#include "core/symbols/parameters.h"
#include "core/symbols/usdt_notes.h"
#include "fuzz.h"

enum {
    MAX_FUNCTIONS = 8,
    MAX_CODE_BYTES = 256
};

static struct bs_error error;

static void read_notes(struct bs_probed_file *file)
{
    bs_usdt_notes notes = {0};
    bs_usdt_notes_read(file, &notes, &error);
    for (size_t i = 0; i < notes.count; i++) {
        bs_function_search_variable(file, notes.items[i].provider);
        bs_function_search_variable(file, notes.items[i].name);
        bs_function_search_variable(file, notes.items[i].operands);
    }
    free(notes.items);
}

static void read_function(struct bs_probed_file *file, uint64_t address)
{
    struct bs_extent extent;
    struct bs_signature signature;
    bs_bytes code = {0};
    bs_decoded_list instructions = {0};
    bs_parameters_read(file, address, &signature);
    if (bs_probed_file_extent(file, address, &extent) && extent.size <= MAX_CODE_BYTES &&
        bs_probed_file_read_code(file, extent.start, extent.size, &code, &error) == 0)
        bs_control_flow_decode((const uint8_t *)code.items, code.count, extent.start, &instructions, &error);
    free(instructions.items);
    free(code.items);
}

static void read_functions(struct bs_probed_file *file)
{
    bs_found_functions found = {0};
    bs_addresses references = {0};
    bs_function_search(file, "*s*(*)", true, &found, &error);
    bs_function_search(file, "*s_*", true, &found, &error);
    for (size_t i = 0; i < found.count && i < MAX_FUNCTIONS; i++)
        read_function(file, found.items[i].address);
    if (found.count)
        bs_linkage_references(file, found.items[0].address, MAX_FUNCTIONS, &references, &error);
    free(references.items);
    free(found.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    char path[64];
    int fd = memfd_create("binary", 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    struct bs_probed_file *file =
        write(fd, input, size) == (ssize_t)size ? bs_probed_file_open(path, NULL, "binary", &error) : NULL;
    if (file) {
        struct bs_linkage linkage = {0};
        bs_imports imports = {0};
        bs_linkage_read(file, &linkage, &error);
        bs_linkage_imports(file, &imports, &error);
        read_notes(file);
        read_functions(file);
        free(imports.items);
        free(linkage.needed.items);
        bs_probed_file_close(file);
    }
    close(fd);
    return 0;
}
