/* Why a stack is "[truncated]". */
#ifndef BS_TRUNCATION_H
#define BS_TRUNCATION_H

/* lua/bpfscript/measure/sampling/truncation.lua words them. */
enum bs_truncation {
    BS_CUT_AT_COPY,
    BS_CUT_AT_DEPTH,
    BS_CUT_WITHOUT_RULE,
    BS_CUT_WITHOUT_MAPPING,
    BS_CUT_IN_32_BITS,
    BS_TRUNCATIONS,
    BS_NOT_CUT = BS_TRUNCATIONS
};

#endif
