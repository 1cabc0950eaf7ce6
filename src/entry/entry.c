#include "entry/entry.h"

#include "entry/lifecycle.h"

bool entry_detour = true;

void entry_enter_by_detour(bool anytime) {
    library_prepare();
    if (!anytime) runtime_require();
}
