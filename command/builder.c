#include "command/builder.h"

#include "base/error.h"

#include <math.h>

static const json_t *find_failure(const builder *self, const json_t *variables) {
    for (size_t i = 0; i < json_array_size(self->failures); i++)
        if (json_equal(json_object_get(json_array_get(self->failures, i), "variables"), variables))
            return json_array_get(self->failures, i);
    return NULL;
}

bool builder_is_ready(const builder *self, const json_t *config) {
    json_t *variables = job_build_variables(self->of, self->baseline, config);
    bool is_ready =
        !self->of->build || json_equal(self->built, variables) || find_failure(self, variables);
    json_decref(variables);
    return is_ready;
}

/* make does not see that a variable has changed, and would leave us timing the last candidate. */
static json_t *environment_of(const builder *self, const json_t *variables) {
    json_t *all = json_shallow_copy(variables);
    return job_builds_with_knobs(self->of, self->baseline)
               ? json_put(all, "GNUMAKEFLAGS", json_string("-B"))
               : all;
}

static autotune_status run_script(const builder *self, const json_t *variables, execution *build) {
    char *const words[] = {"/bin/sh", "-c", (char *)self->of->build, NULL};
    json_t *environment = environment_of(self, variables);
    execution run = *build;
    run.name = "the build";
    run.words = words;
    run.variables = environment;
    autotune_status status = environment ? execution_run(&run) : OUT_OF_MEMORY("a build");
    json_decref(environment);
    build->status = run.status;
    build->how = run.how;
    return status;
}

static autotune_status run_build(builder *self, json_t *variables, execution *build) {
    json_decref(self->built);
    self->built = NULL;
    self->count++;
    autotune_status status = run_script(self, variables, build);
    if (status == AUTOTUNE_ERROR_WORKLOAD)
        self->failures =
            json_push(self->failures ? self->failures : json_array(),
                      json_pack("{sO si so}", "variables", variables, "status", build->status,
                                "reason", json_from_text(autotune_last_error())));
    TRY(status);
    self->built = json_incref(variables);
    self->latest_seconds = build->how.seconds;
    self->longest_seconds = fmax(self->longest_seconds, build->how.seconds);
    return AUTOTUNE_OK;
}

autotune_status builder_build(builder *self, const json_t *config, execution *within) {
    if (!self->of->build)
        return AUTOTUNE_OK;
    json_t *variables = job_build_variables(self->of, self->baseline, config);
    if (!variables)
        return OUT_OF_MEMORY("a build");
    const json_t *failure = find_failure(self, variables);
    autotune_status status = AUTOTUNE_OK;
    if (failure) {
        within->status = (trial_status)json_integer_at(failure, "status");
        status = FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s", json_text_at(failure, "reason"));
    } else if (!json_equal(self->built, variables)) {
        status = run_build(self, variables, within);
    }
    json_decref(variables);
    return status;
}

char *builder_quote(const builder *self) {
    json_t *environment = environment_of(self, self->built);
    char *const words[] = {"sh", "-c", (char *)self->of->build, NULL};
    char *line = environment ? job_quote(words, environment) : NULL;
    json_decref(environment);
    return line;
}

void builder_close(builder *self) {
    json_decref(self->built);
    json_decref(self->failures);
}
