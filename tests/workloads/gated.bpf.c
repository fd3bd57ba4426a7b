#define STEPS 256
#include "gated.h"
