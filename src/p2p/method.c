#include "base/settings.h"
#include "p2p/engine.h"

enum method method_choose(struct peer *peer, int64_t bytes, int choices) {
    int64_t forced = setting_number(SETTING_LARGE_MESSAGES) - 1;
    if (forced >= 0) return forced < choices ? (enum method)forced : METHOD_CACHED;
    return METHOD_CACHED;
}

void method_observe(struct peer *peer, int64_t bytes, enum method method, int64_t began) {}
