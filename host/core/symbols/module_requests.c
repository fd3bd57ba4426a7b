#include "core/symbols/module_requests.h"

#include <stdlib.h>
#include <string.h>

#include "core/system/descriptors.h"

enum {
    /* Holding a file does not keep `cp` from overwriting it, so one this small is read at once. */
    SMALL_FILE_BYTES = 256 << 10
};

static bool is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           memcmp(&a->st_ctim, &b->st_ctim, sizeof(a->st_ctim)) == 0;
}

/* Says whether the handle is that of the mapped file, and that an ELF file. */
static bool examine(struct bs_module_request *asked, int handle, enum bs_way way)
{
    struct bs_file_facts facts;
    struct bs_build_id id = asked->build_id;
    int fd = bs_mapped_file_open(&asked->mapped, handle, way, &facts);
    if (fd < 0)
        return false;
    bool is_known = is_same_version(&facts.status, &asked->facts.status);
    bool is_elf = is_known || bs_elf_contents_identify(fd, &id);
    if (is_elf) {
        asked->facts = facts;
        asked->build_id = id;
    }
    if (is_elf && !is_known && facts.status.st_size <= SMALL_FILE_BYTES)
        bs_elf_contents_read(&asked->contents, fd, &facts.status, &id);
    bs_close(&fd);
    return is_elf;
}

void bs_module_request_find(struct bs_job *job)
{
    struct bs_module_request *asked = (struct bs_module_request *)job;
    const struct bs_process_root *root = bs_request_root(&asked->request, asked->mapped.tid);
    int *handle = &job->returned[BS_FILE_SLOT];
    for (enum bs_way way = 0; way < BS_WAYS && *handle < 0; way++) {
        asked->request.subject = BS_SUBJECT_PROCESS;
        *handle = bs_mapped_file_find(&asked->mapped, root, way);
        asked->request.subject = BS_SUBJECT_FILE;
        if (!examine(asked, *handle, way))
            bs_close(handle);
    }
}

static struct bs_binary binary_of(struct bs_module_request *asked)
{
    return (struct bs_binary){asked->path, bs_request_root(&asked->request, 0), asked->build_id, asked->link};
}

static const struct bs_process_root *symfs_of(struct bs_module_request *asked)
{
    asked->symfs.fd = asked->request.job.lent[BS_SYMFS_SLOT];
    return asked->symfs.fd < 0 ? NULL : &asked->symfs;
}

void bs_module_request_read(struct bs_job *job)
{
    struct bs_module_request *asked = (struct bs_module_request *)job;
    struct stat status;
    int fd = bs_handle_open(job->lent[BS_FILE_SLOT], &status);
    bs_elf_contents_read(&asked->contents, fd, &asked->facts.status, &asked->build_id);
    bs_close(&fd);
    if (asked->contents.elf || !asked->build_id.text[0])
        return;
    struct bs_binary binary = binary_of(asked);
    fd = bs_debug_files_find_copy(symfs_of(asked), &binary);
    if (fd >= 0 && fstat(fd, &status) == 0)
        bs_elf_contents_read(&asked->contents, fd, &status, &asked->build_id);
    bs_close(&fd);
}

static void take_debug_file(struct bs_module_request *asked, int fd)
{
    bs_elf_contents_read_debug(&asked->contents, fd);
    if (asked->contents.has_lines)
        asked->request.job.returned[BS_FILE_SLOT] = bs_handle_of(fd);
    bs_close(&fd);
}

void bs_module_request_search(struct bs_job *job)
{
    struct bs_module_request *asked = (struct bs_module_request *)job;
    struct bs_binary binary = binary_of(asked);
    take_debug_file(asked, bs_debug_files_find(symfs_of(asked), &binary));
}

void bs_module_request_download(struct bs_job *job)
{
    struct bs_module_request *asked = (struct bs_module_request *)job;
    struct bs_binary binary = binary_of(asked);
    take_debug_file(asked, bs_debug_files_download(&binary));
}

void bs_module_request_lines(struct bs_job *job)
{
    struct bs_module_request *asked = (struct bs_module_request *)job;
    const struct bs_lines_question *question = &asked->question;
    struct bs_binary binary = binary_of(asked);
    struct stat status;
    struct bs_dwarf_files files = {bs_handle_open(job->lent[BS_FILE_SLOT], &status), symfs_of(asked),
                                   &binary};
    if (files.fd < 0 && question->is_in_debug_file) {
        files.fd = bs_debug_files_find(files.symfs, &binary);
        files.fd = files.fd >= 0 ? files.fd : bs_debug_files_download(&binary);
        job->returned[BS_FILE_SLOT] = bs_handle_of(files.fd);
    }
    if (bs_elf_contents_were_overwritten(files.fd, &question->status, &asked->build_id))
        bs_close(&files.fd);
    bs_dwarf_lines_read(question->lines, &files, question->address, question->room);
    bs_close(&files.fd);
}

void bs_module_request_free(struct bs_job *job)
{
    bs_dwarf_lines_free(((struct bs_module_request *)job)->question.lines);
    bs_elf_contents_free(&((struct bs_module_request *)job)->contents);
    free(job);
}
