/* progress.h - where a search stands, for its caller and for the searches that its callbacks start.
 */
#ifndef TUNER_PROGRESS_H
#define TUNER_PROGRESS_H

#include "tuner/run/team.h"

typedef struct progress {
    struct progress *enclosing;
    const autotune_options *settings;
    team *ranks;
    autotune_progress now; /* without a phase until the first report */
    double deadline;       /* on the ranks' clock, as is the next */
    double nested_deadline;
    double nested_ms; /* the sum of nested searches' best times */
    bool nested_cut_short, cancelled;
} progress;

/* Tells the callbacks of this search and of those around it, any of which may cancel. It takes a
 * `progress`. */
autotune_status progress_report(void *self);

#endif
