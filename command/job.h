/* job.h - what the user asks to have tuned, and its build and command for one configuration. */
#ifndef COMMAND_JOB_H
#define COMMAND_JOB_H

#include "base/json.h"

#include <autotune.h>

enum { MOST_CHECKS = 8 };

#define BUILD_PHASE "build" /* of the progress, while the answer is built */

/* All is borrowed. */
typedef struct job {
    char *const *words; /* NULL ends them */
    const char *build;  /* for a shell; or NULL */
    const char *time;   /* a pattern; NULL to time whole runs */
    double unit_ms;     /* of what it reads */
    bool is_a_rate;     /* in so many for each unit */
    size_t steps;       /* of a run; 0 to go by their length */
    const char *const *checks;
    size_t check_count;
} job;

/* Refuses knobs that could not reach the job as they are written. */
autotune_status job_vet(const job *self, const json_t *baseline);

bool job_builds_with_knobs(const job *self, const json_t *baseline);

/* Each of these gives NULL without memory. */

/* A knob that the build does not use has the baseline's value, so that equal variables mean an
 * equal build. */
json_t *job_build_variables(const job *self, const json_t *baseline, const json_t *config);

/* With each {NAME} replaced. Free them with job_free_words(). */
char **job_words(const job *self, const json_t *config);
void job_free_words(char **words);

/* A line for a shell, which sets the variables too; those may be NULL. Free it with free(). */
char *job_quote(char *const *words, const json_t *variables);

#endif
