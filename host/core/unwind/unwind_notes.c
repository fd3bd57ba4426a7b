#include "core/unwind/unwind_notes.h"

#include <string.h>

void bs_unwind_notes_add(struct bs_unwind_notes *notes, const char *sentence)
{
    size_t length = strcspn(sentence, "\n");
    char *line = notes->lines;
    for (; *line; line = strchr(line, '\n') + 1)
        if (strncmp(line, sentence, length) == 0 && line[length] == '\n')
            return;
    if (length + sizeof("\n") <= (size_t)(notes->lines + sizeof(notes->lines) - line))
        memcpy(mempcpy(line, sentence, length), "\n", sizeof("\n"));
}
