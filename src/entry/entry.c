#include "entry/entry.h"

bool entry_detour = true;

void entry_enter_by_detour(bool anytime) {}
