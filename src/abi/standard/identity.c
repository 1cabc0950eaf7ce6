#include "abi/abi.h"

const char abi_name[] = "standard";
