/* doctor.c - autotune doctor */
#include "cli/autotune/cuda_findings.h"
#include "cli/cache.h"
#include "cli/output.h"
#include "cli/progress.h"

#include "base/error.h"
#include "base/text.h"
#include "ops/survey.h"
#include "ops/verify.h"
#include "profiler/timer.h"

#include <string.h>

typedef struct examination {
    engine engine;
    const precision *precision; /* under examination */
    int passed;
    json_t *faults;
    json_t *convolutions; /* why they are left out, or null */
} examination;

static autotune_status examine_problem(void *context, const kernel_problem *problem) {
    examination *self = context;
    if (problem_is_convolution(problem) && !json_is_null(self->convolutions))
        return AUTOTUNE_OK;
    bool opened_any = false;
    progress_show("testing kernels: %d so far", self->passed);
    for (const kernel_variant *const *each = self->engine.backend->variants; *each; each++) {
        kernel subject;
        if (kernel_open(&subject, &self->engine, problem, (*each)->name) != AUTOTUNE_OK)
            continue;
        opened_any = true;
        if (verify_kernel(&subject) == AUTOTUNE_OK)
            self->passed++;
        else
            self->faults = json_push(self->faults, json_from_text(autotune_last_error()));
        kernel_close(&subject);
    }
    if (!opened_any)
        self->faults = json_push(self->faults, json_from_text(autotune_last_error()));
    return AUTOTUNE_OK;
}

/* A GPU without cuDNN has none, and is sound for every other model. */
static json_t *examine_convolutions(engine *on) {
    kernel plain = {0};
    kernel_problem problem =
        image_problem(KERNEL_CONVOLUTION, AUTOTUNE_F32,
                      (image_geometry){2, {8, 6, 6, 1}, {8, .block = 1}, 3, 3, 1, 1});
    bool opens = kernel_open(&plain, on, &problem, DEFAULT_VARIANT) == AUTOTUNE_OK;
    kernel_close(&plain);
    return json_from_text(opens ? NULL : autotune_last_error());
}

static autotune_status warm_problem(void *context, const kernel_problem *problem) {
    kernel_warm(&((examination *)context)->engine, problem, NULL);
    return AUTOTUNE_OK;
}

static void survey_ops(examination *self,
                       autotune_status (*visit)(void *context, const kernel_problem *problem)) {
    const precision *under = self->precision;
    survey_problems(
        &(survey){under, self->engine.backend->optional_flags, 133, 152, 75, visit, self});
    survey_sequences(&(layer_survey){under, 2, 64, 19, 75, .visit = visit, .context = self});
    survey_images(&(layer_survey){under, 2, 32, 6, 5, 32, 0, visit, self,
                                  self->engine.backend->optional_flags});
    survey_images(&(layer_survey){under, 2, 3, 7, 6, 8, 1, visit, self});
}

static autotune_status warm_ops(void *user) {
    survey_ops(user, warm_problem);
    return AUTOTUNE_OK;
}

static void examine_ops(examination *self, const precision *under) {
    self->precision = under;
    progress_show("compiling kernels for %s", under->name);
    engine_open_together(&self->engine, warm_ops, self);
    survey_ops(self, examine_problem);
}

/* Each precision to the reason why it is left out, or to null. */
static json_t *examine_precisions(examination *self) {
    json_t *found = json_object();
    engine *on = &self->engine;
    for (const precision *each = precisions; each < precisions + PRECISIONS; each++) {
        const char *reason = on->backend->refuses_precision(on, each->name);
        found = json_put(found, each->name, json_from_text(reason));
        if (!reason)
            examine_ops(self, each);
    }
    progress_clear();
    return found;
}

static json_t *examine_cache(const arguments *given) {
    cache_view cache;
    json_t *entries = NULL;
    autotune_status status = cache_open(&cache, given);
    if (status == AUTOTUNE_OK && cache.file)
        status = db_list_entries(cache.file, &entries);
    const char *problem = status == AUTOTUNE_OK ? NULL : autotune_last_error();
    if (!problem && cache.file && !db_is_writable(cache.file))
        problem = "it is read-only: it serves answers, but cannot store new ones";
    json_t *found =
        json_pack("{so sI so}", "db", json_from_text(cache.path), "entries",
                  (json_int_t)json_array_size(entries), "problem", json_from_text(problem));
    json_decref(entries);
    cache_close(&cache);
    return found;
}

static void print_findings(const json_t *found) {
    print_field("autotune", "%s", json_text_at(found, "version"));
    print_field("device", "%s", json_text_at(found, "device"));
    if (json_number_at(found, "threads") > 0)
        print_field("threads", "%.0f", json_number_at(found, "threads"));
    print_field("libraries", "%s", json_text_at(found, "libraries"));
    const char *name = NULL;
    json_t *finding = NULL;
    json_object_foreach(json_object_get(found, "cuda"), name, finding) {
        bool is_about_the_gpu = strcmp(name, "device") == 0 || strcmp(name, "problem") == 0;
        if (json_is_string(finding) && !json_equal(finding, json_object_get(found, "device")))
            print_field(is_about_the_gpu ? "cuda" : name, "%s", json_string_value(finding));
    }
    print_field("timer", "%s", json_text_at(found, "timer"));
    json_t *reason = NULL;
    json_object_foreach(json_object_get(found, "precisions"), name, reason) {
        print_field(name, json_is_null(reason) ? "offered" : "left out: %s",
                    json_string_value(reason));
    }
    if (*json_text_at(found, "convolutions"))
        print_field("convolutions", "left out: %s", json_text_at(found, "convolutions"));
    const json_t *cache = json_object_get(found, "cache");
    if (*json_text_at(cache, "problem"))
        print_field("cache", "warning: %s", json_text_at(cache, "problem"));
    else
        print_field("cache", "%s, %.0f entries", json_text_at(cache, "db"),
                    json_number_at(cache, "entries"));
    const json_t *faults = json_object_get(found, "kernel_faults");
    print_field("kernels", "%.0f agree with the fp64 reference, %zu do not",
                json_number_at(found, "kernels_passed"), json_array_size(faults));
    for (size_t i = 0; i < json_array_size(faults); i++)
        print_field("", "%s", json_string_value(json_array_get(faults, i)));
}

static autotune_status examine(examination *self, const arguments *given) {
    timer clock;
    TRY(engine_open(&self->engine, given->flags[FLAG_DEVICE].text,
                    (int)given->flags[FLAG_THREADS].count));
    TRY(timer_open(&clock, &self->engine.device));
    const char *timer_name = clock.kind->name;
    timer_close(&clock);
    self->convolutions = examine_convolutions(&self->engine);
    json_t *offered = examine_precisions(self);
    json_t *found = json_pack(
        "{ss so si ss so ss so so so si sO}", "version", autotune_version(), "device",
        json_from_text(self->engine.device.identity), "threads", self->engine.threads, "libraries",
        self->engine.version, "cuda", examine_cuda(&self->engine.device), "timer", timer_name,
        "precisions", offered, "convolutions", self->convolutions, "cache", examine_cache(given),
        "kernels_passed", self->passed, "kernel_faults", self->faults);
    autotune_status status = AUTOTUNE_OK;
    if (given->flags[FLAG_JSON].text || !found)
        status = print_json(found);
    else
        print_findings(found);
    json_decref(found);
    if (status == AUTOTUNE_OK && json_array_size(self->faults))
        return FAIL(AUTOTUNE_ERROR_DEVICE, "some kernels give wrong results on this device");
    return status;
}

static autotune_status run(const arguments *given) {
    examination self = {.faults = json_array()};
    autotune_status status = examine(&self, given);
    json_decref(self.faults);
    engine_close(&self.engine);
    return status;
}

const command doctor_command = {
    .name = "doctor",
    .summary = "name what this machine offers, and test its kernels",
    .details = "Names the device, libraries, timer and cache that autotune finds, says why any\n"
               "precision is left out, and runs each kernel variant against an fp64 reference.",
    .example = "doctor --device cpu",
    .flags = TAKES(DEVICE) | TAKES(THREADS),
    .run = run,
};
