#include "core/symbols/mini_debug_info.h"

#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/symbols/elf_file.h"
#include "core/system/descriptors.h"
#include "core/system/lazy_library.h"

enum {
    MAX_MINI_DEBUG_BYTES = 128 << 20
};

#define FUNCTIONS(each) each(lzma_stream_decoder) each(lzma_code) each(lzma_end)
BS_LAZY_LIBRARY(lzma, FUNCTIONS, "liblzma.so.5");

static bool unpack(const Elf_Data *packed, int fd)
{
    uint8_t block[1 << 16];
    lzma_stream stream = {.next_in = packed->d_buf, .avail_in = packed->d_size};
    lzma_ret status = lzma.lzma_stream_decoder(&stream, MAX_MINI_DEBUG_BYTES, 0);
    while (status == LZMA_OK && stream.total_out <= MAX_MINI_DEBUG_BYTES) {
        stream.next_out = block;
        stream.avail_out = sizeof(block);
        status = lzma.lzma_code(&stream, LZMA_FINISH);
        size_t size = sizeof(block) - stream.avail_out;
        if (write(fd, block, size) != (ssize_t)size)
            status = LZMA_MEM_ERROR;
    }
    lzma.lzma_end(&stream);
    return status == LZMA_STREAM_END;
}

static bool read_symbols(Elf *elf)
{
    GElf_Shdr table;
    return elf_getdata(bs_elf_section_of_type(elf, SHT_SYMTAB, &table), NULL) &&
           elf_strptr(elf, table.sh_link, 0) && elf_cntl(elf, ELF_C_FDDONE) == 0;
}

Elf *bs_mini_debug_info_open(Elf *elf)
{
    const Elf_Data *packed = elf_rawdata(bs_elf_section(elf, ".gnu_debugdata"), NULL);
    if (!packed || !packed->d_buf || !bs_lazy_library_load(&lzma_library))
        return NULL;
    int fd = memfd_create("symbols", MFD_CLOEXEC);
    Elf *mini = fd >= 0 && unpack(packed, fd) ? bs_elf_open(fd) : NULL;
    if (mini && !read_symbols(mini)) {
        elf_end(mini);
        mini = NULL;
    }
    bs_close(&fd);
    return mini;
}
