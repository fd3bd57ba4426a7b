/* What a recording's reader should know about its stacks, such as that a runtime's version is unknown. */
#ifndef BS_UNWIND_NOTES_H
#define BS_UNWIND_NOTES_H

/* A zeroed value is empty. */
struct bs_unwind_notes {
    char lines[2048]; /* each ends in a newline */
};

/* Passes over a sentence that is there already, or that finds no room. */
void bs_unwind_notes_add(struct bs_unwind_notes *notes, const char *sentence);

#endif
