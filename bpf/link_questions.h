/* What the host can ask about a tracing link. */
#ifndef BS_BPF_LINK_QUESTIONS_H
#define BS_BPF_LINK_QUESTIONS_H

enum link_question {
    LINK_IS_ON_PROGRAM,
    LINK_OBJECT_ID, /* of the program, or of the BTF of the kernel or module */
    LINK_TYPE_ID,   /* of the function there */
    LINK_QUESTIONS
};

#endif
