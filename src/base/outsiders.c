#include "base/wait.h"

atomic_int wait_outsiders;
