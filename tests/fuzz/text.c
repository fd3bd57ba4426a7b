/* A symbol's name, and a .perfconfig. */
#include <stdlib.h>
#include <string.h>

#include "core/symbols/demangle.h"
#include "core/system/ini.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    char name[BS_MAX_NAME], *text = strndup((const char *)input, size);
    bs_demangle(text, name);

    struct bs_error error;
    bs_bytes settings = {0};
    bs_ini_parse(text, &settings, &error);
    free(settings.items);
    free(text);
    return 0;
}
