/* Another user's machine code, from which rules are inferred. */
#include <stdlib.h>
#include <sys/param.h>

#include "core/symbols/inferred_rule.h"
#include "fuzz.h"

enum {
    CODE_START = 0x1000,
    MOST_BYTES = 2048,
    QUESTIONS = 8
};

static bs_decoded_list code;

static const struct bs_decoded *instruction_at(struct bs_instructions *unused, uint64_t address)
{
    (void)unused;
    for (size_t i = 0; i < code.count; i++)
        if (code.items[i].address == address)
            return &code.items[i];
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    struct bs_error error;
    code.count = 0;
    bs_control_flow_decode(input, MIN(size, MOST_BYTES), CODE_START, &code, &error);
    if (size >= BS_LONGEST_CALL)
        bs_control_flow_ends_in_call(input);
    for (size_t i = 0; code.count && i < QUESTIONS; i++) {
        struct bs_inference question = {.address = code.items[code.count * i / QUESTIONS].address,
                                        .follows_call = i & 1};
        if (i & 2) {
            question.start = CODE_START;
            question.end = CODE_START + size;
        }
        bs_infer_rule(&(struct bs_instructions){instruction_at}, question);
    }
    return 0;
}
