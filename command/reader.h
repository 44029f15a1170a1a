/* reader.h - takes step times and checked values from a run's lines, and says when it has enough.
 * The first run sets the quota that all later ones must meet. */
#ifndef COMMAND_READER_H
#define COMMAND_READER_H

#include "command/curve.h"
#include "command/execution.h"
#include "command/job.h"
#include "command/pattern.h"

enum { USUAL_RUN_STEPS = 32, MOST_RUN_STEPS = 4096, MOST_WARM_UP = 48 };

typedef struct quota {
    bool is_set;
    bool is_whole; /* the first run ended by itself, so all do */
    size_t steps, values[MOST_CHECKS];
    bool follows_an_update; /* some value does, and so may depend on it */
} quota;

typedef struct transcript {
    double ms[2 * MOST_RUN_STEPS + MOST_WARM_UP];
    size_t steps;
    size_t unusable;     /* times, such as 0 */
    size_t useful_steps; /* up to the last that told something new */
    size_t silent_lines; /* before the first step */
    double first_step_at, timed_at;
    curve curves[MOST_CHECKS];
} transcript;

typedef struct reader {
    const job *of;
    double share_seconds;    /* after which the first run makes do with a few steps */
    double patience_seconds; /* for lines that have not come */
    pattern time, checks[MOST_CHECKS];
    bool has_doubtful_comma, has_decimal_comma, has_warned; /* in any run */
    quota wanted;
    transcript run;
} reader;

/* Start from the first three members. Close it in any case. */
autotune_status reader_open(reader *self);
void reader_close(reader *self);

/* Clears the transcript, and has an execution fill it. */
void reader_listen(reader *self, execution *to);

/* A step's cost in that run, without warm-up and interruptions. */
double reader_step_ms(const reader *self);

#endif
