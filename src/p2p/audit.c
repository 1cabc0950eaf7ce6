#include "p2p/audit.h"

const struct auditor *auditor;
void (*relief_witness)(void);
