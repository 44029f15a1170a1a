#include "base/error.h"

#include <stdio.h>

autotune_status error_keep(kept_error *kept, autotune_status status) {
    if (status != AUTOTUNE_OK && kept->status == AUTOTUNE_OK) {
        kept->status = status;
        snprintf(kept->message, sizeof kept->message, "%s", autotune_last_error());
    }
    return status;
}

autotune_status error_raise(const kept_error *kept) {
    return kept->status == AUTOTUNE_OK ? AUTOTUNE_OK : FAIL(kept->status, "%s", kept->message);
}
