#include "tuner/progress.h"

#include <math.h>

autotune_status progress_report(void *self) {
    team *ranks = ((progress *)self)->ranks;
    bool cancelled = false;
    for (progress *each = self; each; each = each->enclosing) {
        const autotune_options *settings = each->settings;
        each->now.size = sizeof each->now;
        each->now.seconds_left = fmax(0, each->deadline - team_clock(each->ranks));
        if (each->now.phase && !each->cancelled && settings->progress)
            each->cancelled = settings->progress(settings->progress_user, &each->now) != 0;
        cancelled |= each->cancelled;
    }
    return team_any(ranks, cancelled)
               ? FAIL(AUTOTUNE_ERROR_CANCELLED, "the progress callback cancelled the search")
               : AUTOTUNE_OK;
}
