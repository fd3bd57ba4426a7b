#define STEPS 272
#include "gated.h"
