/* builder.h - keeps the job built for the configuration that is about to run. */
#ifndef COMMAND_BUILDER_H
#define COMMAND_BUILDER_H

#include "command/execution.h"
#include "command/job.h"

/* Start from the first two members. */
typedef struct builder {
    const job *of;
    const json_t *baseline;
    json_t *built;    /* the variables of the latest build, if that went well */
    json_t *failures; /* each with its `variables`, `status` and `reason` */
    size_t count;
    double latest_seconds, longest_seconds;
} builder;

/* Whether builder_build() would answer at once. */
bool builder_is_ready(const builder *self, const json_t *config);

/* `within` brings the limits, and takes the status. A build that has failed is not run again. */
autotune_status builder_build(builder *self, const json_t *config, execution *within);

/* The latest build, as job_quote() gives it. */
char *builder_quote(const builder *self);

void builder_close(builder *self);

#endif
