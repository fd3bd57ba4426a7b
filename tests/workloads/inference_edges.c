/* Asks for rules at the edges of code that holds no instruction, and prints how many were made up. */
// build: -Ihost
#include <stdio.h>

#include "core/symbols/inferred_rule.c" /* NOLINT(bugprone-suspicious-include) */

static const struct bs_decoded *nothing_at(struct bs_instructions *unused, uint64_t address)
{
    (void)unused, (void)address;
    return NULL;
}

static int has_rule(struct bs_inference question)
{
    return bs_infer_rule(&(struct bs_instructions){nothing_at}, question).base != BS_BASE_NONE;
}

int main(void)
{
    const struct bs_inference file_start = {.address = 0};
    const struct bs_inference cold_end = {.address = 64, .follows_call = true, .start = 64, .end = 64};
    printf("%d\n", has_rule(file_start) + has_rule(cold_end));
    return 0;
}
