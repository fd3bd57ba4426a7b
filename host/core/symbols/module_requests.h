/* The part of finding and reading a module that happens in a reader process. modules.c does the rest. */
#ifndef BS_MODULE_REQUESTS_H
#define BS_MODULE_REQUESTS_H

#include "core/symbols/debug_files.h"
#include "core/symbols/dwarf_lines.h"
#include "core/symbols/elf_contents.h"
#include "core/symbols/mapped_file.h"
#include "core/symbols/requests.h"

struct bs_module_request {
    struct bs_request request;
    struct bs_module *module; /* for `finish` alone */
    char path[PATH_MAX];
    struct bs_mapped mapped;      /* its path is the one above */
    struct bs_process_root symfs; /* its descriptor is in the job */
    struct bs_file_facts facts;
    struct bs_build_id build_id;
    struct bs_debug_link link;
    struct bs_elf_contents contents;
    struct bs_lines_question {
        struct bs_dwarf_lines *lines; /* the request's until it is finished */
        struct stat status;           /* of the file that has the DWARF */
        bool is_in_debug_file;
        uint64_t address;
        size_t room;
    } question;
};

/* The indexes of the subjects of bs_module_request_find. */
enum {
    BS_SUBJECT_PROCESS,
    BS_SUBJECT_FILE
};

/*
 * Returns a handle of the mapped file, if that is an ELF file, and sets `facts` and `build_id`. If they come
 * filled, they are those of the file that it is likely to be. Reads the contents of any other small file.
 */
void bs_module_request_find(struct bs_job *job);

/* Fills `contents` from the handle that is lent, or from a copy of its file. */
void bs_module_request_read(struct bs_job *job);

/* These fill it from a debug file, and return a handle of that if it has lines. */
void bs_module_request_search(struct bs_job *job);
void bs_module_request_download(struct bs_job *job);

/* Answers `question` from the handle that is lent. Without one, it finds the debug file again and returns
 * one. */
void bs_module_request_lines(struct bs_job *job);

void bs_module_request_free(struct bs_job *job);

#endif
