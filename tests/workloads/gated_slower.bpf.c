#define STEPS 2048
#include "gated.h"
