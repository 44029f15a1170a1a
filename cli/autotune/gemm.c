/* gemm.c - autotune gemm */
#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/autotune/gemm_crew.h"
#include "cli/autotune/gemm_requests.h"
#include "cli/cache.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "ops/gemm_settings.h"

#include <stdlib.h>
#include <string.h>

enum { OWN_TOLERANCE, OWN_ROTATING, OWN_ALGORITHMS, OWN_SECONDS, OWN_STEPS };

typedef struct errand {
    const arguments *given;
    gemm_requests requests;
    gemm_crew crew;
    cache_view cache;
    gemm_job *jobs;
    size_t *firsts; /* for each job, the first request for it */
    size_t job_count, duplicates;
    json_t *seen; /* "MODEL SIGNATURE" of each job */
} errand;

static double operations(const gemm_shape *shape) {
    return (double)shape->m * (double)shape->n * (double)shape->k * (double)shape->batch;
}

/* So that no GPU is left with a long one at the end. */
static int largest_first(const void *one, const void *other) {
    const gemm_request *a = one;
    const gemm_request *b = other;
    double excess = operations(&b->shape) - operations(&a->shape);
    if (excess != 0)
        return excess > 0 ? 1 : -1;
    return gemm_shape_compare(&a->shape, &b->shape);
}

/* A miss belongs to its own device. Other lines go to the GPUs, if there are any. */
static bool is_for(const errand *self, const gemm_request *request, const gemm_worker *worker) {
    if (self->given->flags[FLAG_DEVICE].text)
        return true;
    if (request->miss)
        return strcmp(json_text_at(request->miss, "device"), worker->identity) == 0;
    return !worker->threads || self->crew.count == 1;
}

static autotune_status add_job(errand *self, size_t request, const gemm_worker *worker,
                               bool *is_new) {
    gemm_shape shape = self->requests.items[request].shape;
    if (!shape.threads || !worker->threads || self->given->flags[FLAG_THREADS].text)
        shape.threads = worker->threads;
    worker->kind->simplify(&shape);
    char signature[GEMM_SIGNATURE_SIZE];
    char key[GEMM_SIGNATURE_SIZE + 8];
    snprintf(key, sizeof key, "%zu %s", worker->model, gemm_signature(&shape, signature));
    if (json_object_get(self->seen, key))
        return AUTOTUNE_OK;
    *is_new = true;
    size_t count = self->job_count;
    size_t *first = ARRAY_PUSH(self->firsts, count);
    gemm_job *job = first ? ARRAY_PUSH(self->jobs, self->job_count) : NULL;
    self->seen = json_put(self->seen, key, json_true());
    if (!job || !self->seen)
        return OUT_OF_MEMORY("the shapes");
    *first = request;
    *job = (gemm_job){shape, worker->model};
    return AUTOTUNE_OK;
}

static autotune_status assign(errand *self, size_t index) {
    const gemm_request *request = &self->requests.items[index];
    bool has_device = false;
    bool is_new = false;
    for (size_t i = 0; i < self->crew.count; i++) {
        const gemm_worker *worker = &self->crew.workers[i];
        if (worker->model == i && is_for(self, request, worker)) {
            has_device = true;
            TRY(add_job(self, index, worker, &is_new));
        }
    }
    self->duplicates += has_device && !is_new;
    if (has_device)
        return AUTOTUNE_OK;
    autotune_set_error("it was recorded on '%s', which is not here; --device tunes it on another",
                       json_text_at(request->miss, "device"));
    return gemm_requests_skip(&self->requests, request->origin, autotune_last_error());
}

/* A search would go on without its cache, and all the work would be lost. */
static autotune_status insist_on_cache(const char *chosen) {
    db_patience patience = {5, 30};
    char *path = NULL;
    db *cache = NULL;
    TRY(db_locate(chosen, &path));
    autotune_status status = db_open(path, true, &patience, &cache);
    if (status == AUTOTUNE_OK && !db_is_writable(cache))
        status =
            FAIL(AUTOTUNE_ERROR_IO, "%s: the cache is read-only; name another with --db", path);
    db_close(cache);
    free(path);
    return status;
}

static autotune_status read_options(const arguments *given, autotune_gemm_options *options,
                                    autotune_options *search) {
    const flag_value *own = given->own;
    const char *mode = text_from_environment("AUTOTUNE_MODE");
    double budget = given->flags[FLAG_BUDGET].seconds;
    /* A shell that has just recorded a run still says so. */
    *search = (autotune_options){
        .size = sizeof *search,
        .budget_seconds = budget > 0 || text_from_environment("AUTOTUNE_BUDGET") ? budget : 60,
        .db = given->flags[FLAG_DB].text,
        .mode = mode && strcmp(mode, "retune") == 0 ? AUTOTUNE_MODE_RETUNE : AUTOTUNE_MODE_AUTO,
        .total_budget_seconds = text_from_environment("AUTOTUNE_TOTAL_BUDGET") ? 0 : 1e12,
        .candidate_seconds = own[OWN_SECONDS].seconds,
        .candidate_steps = (uint64_t)own[OWN_STEPS].count};
    *options = (autotune_gemm_options){.size = sizeof *options,
                                       .algorithms = (int)own[OWN_ALGORITHMS].count,
                                       .tolerance = own[OWN_TOLERANCE].text,
                                       .search = search};
    if (flags_set_tolerances(given, search) && options->tolerance)
        return INVALID("give --tolerance, or --atol and --rtol; not both");
    if (options->tolerance)
        TRY(gemm_read_tolerance("--tolerance", options->tolerance, search));
    if (!own[OWN_ROTATING].text)
        return AUTOTUNE_OK;
    return gemm_read_rotation("--rotating", own[OWN_ROTATING].text, &options->rotating_bytes);
}

static autotune_status validate(const arguments *given) {
    autotune_gemm_options options;
    autotune_options search;
    return read_options(given, &options, &search);
}

/* The key also holds the tolerances and the variants on offer, which a miss does not tell. */
static autotune_status warn_of_other_key(const errand *self, const json_t *miss,
                                         const json_t *result) {
    json_t *entry = NULL;
    if (!miss || !self->cache.file ||
        !json_equal(json_object_get(miss, "device"), json_object_get(result, "device")) ||
        !json_equal(json_object_get(miss, "signature"), json_object_get(result, "signature")))
        return AUTOTUNE_OK;
    TRY(db_get_entry(self->cache.file, json_integer_value(json_object_get(result, "id")), &entry));
    if (entry && strcmp(json_text_at(entry, "key"), json_text_at(miss, "key")) != 0)
        LOG_WARNING("%s: it was recorded with another tolerance, pin or library, so that program "
                    "will miss it again; --tolerance must be what the program uses",
                    json_text_at(miss, "signature"));
    json_decref(entry);
    return AUTOTUNE_OK;
}

static autotune_status collect(errand *self, json_t *results) {
    for (size_t i = 0; i < self->job_count; i++) {
        const gemm_request *request = &self->requests.items[self->firsts[i]];
        json_t *result = self->jobs[i].result;
        const char *reason = json_text_at(result, "reason");
        if (strcmp(json_text_at(result, "source"), "baseline") == 0)
            reason = "AUTOTUNE_TOTAL_BUDGET was spent, or another process is still tuning it";
        else if (!*reason && !json_is_integer(json_object_get(result, "id")))
            reason = "its answer could not be stored";
        if (*reason)
            TRY(gemm_requests_skip(&self->requests, request->origin, reason));
        else if (json_array_append(results, result) != 0)
            return OUT_OF_MEMORY("the report");
        TRY(warn_of_other_key(self, request->miss, result));
    }
    return AUTOTUNE_OK;
}

static autotune_status print_results(const json_t *results) {
    table shown = {.headings = (const char *const[]){"SHAPE", "DEVICE", "SOURCE", ">MS", ">SPEEDUP",
                                                     "VARIANT", NULL}};
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        table_add(&shown, "%s", json_text_at(result, "signature") + strlen("gemm "));
        table_add(&shown, "%s", json_text_at(result, "tuned_on"));
        table_add(&shown, "%s%s", json_text_at(result, "source"),
                  json_is_true(json_object_get(result, "complete")) ? "" : ", cut short");
        double ms = json_number_at(result, "best_ms"); /* 0 if the budget allowed no timing */
        table_add(&shown, ms > 0 ? "%.4g" : "-", ms);
        table_add(&shown, "%.2fx", json_number_at(result, "speedup"));
        table_add(&shown, "%s", json_text_at(json_object_get(result, "config"), GEMM_KNOB));
    }
    return table_finish(&shown);
}

static autotune_status print_report(const json_t *report) {
    const json_t *results = json_object_get(report, "results");
    const json_t *skipped = json_object_get(report, "skipped");
    if (json_array_size(results)) {
        TRY(print_results(results));
        putchar('\n');
    }
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const json_t *note = json_array_get(skipped, i);
        const char *file = json_text_at(note, "file");
        const char *reason = json_text_at(note, "reason");
        if (json_number_at(note, "line") > 0)
            print_field("skipped", "%s: line %.0f: %s", file, json_number_at(note, "line"), reason);
        else
            print_field("skipped", "%s: %s: %s", file, json_text_at(note, "text"), reason);
    }
    print_field("shapes", "%zu tuned, %zu skipped; duplicates merged: %.0f",
                json_array_size(results), json_array_size(skipped),
                json_number_at(report, "duplicates"));
    print_field("cache", "%s", json_text_at(report, "db"));
    return AUTOTUNE_OK;
}

static autotune_status report_on(errand *self, json_t *results) {
    TRY(cache_open(&self->cache, self->given));
    TRY(collect(self, results));
    json_t *report =
        json_pack("{so sO sO sI}", "db", json_from_text(self->cache.path), "results", results,
                  "skipped", self->requests.skipped, "duplicates", (json_int_t)self->duplicates);
    autotune_status status =
        self->given->flags[FLAG_JSON].text || !report ? print_json(report) : print_report(report);
    json_decref(report);
    if (status == AUTOTUNE_OK && !json_array_size(results) &&
        json_array_size(self->requests.skipped))
        return INVALID("none of the shapes could be tuned");
    return status;
}

static autotune_status tune_all(errand *self) {
    const arguments *given = self->given;
    gemm_requests *requests = &self->requests;
    autotune_gemm_options options;
    autotune_options search;
    TRY(read_options(given, &options, &search));
    TRY(gemm_requests_read(requests, given->operands, given->operand_count));
    TRY(gemm_crew_find(&self->crew, given->flags[FLAG_DEVICE].text,
                       (int)given->flags[FLAG_THREADS].count));
    if (requests->count)
        qsort(requests->items, requests->count, sizeof *requests->items, largest_first);
    for (size_t i = 0; i < requests->count; i++)
        TRY(assign(self, i));
    if (self->job_count == 0)
        return AUTOTUNE_OK;
    TRY(insist_on_cache(search.db));
    return gemm_crew_run(&self->crew, &options, self->jobs, self->job_count);
}

static autotune_status run(const arguments *given) {
    errand self = {given, .seen = json_object()};
    json_t *results = json_array();
    autotune_status status = tune_all(&self);
    if (status == AUTOTUNE_OK)
        status = report_on(&self, results);
    for (size_t i = 0; i < self.job_count; i++)
        json_decref(self.jobs[i].result);
    free(self.jobs);
    free(self.firsts);
    json_decref(self.seen);
    json_decref(results);
    cache_close(&self.cache);
    gemm_requests_free(&self.requests);
    return status;
}

const command gemm_command = {
    .name = "gemm",
    .operand = "FILE...",
    .summary = "tune recorded matrix products, on every GPU",
    .details = "Each FILE is a CSV file of PyTorch's TunableOp, tuned or not, or a cache in which\n"
               "AUTOTUNE_MODE=record has noted shapes. Duplicates are merged, and what cannot be\n"
               "tuned is listed with the reason. GPUs of one model share the work; --device cuda\n"
               "means all of them. A recorded shape goes to the device that it was recorded on.\n"
               "The budget is for each shape.",
    .example = "gemm ~/.cache/autotune/cache.db tunableop_untuned0.csv",
    .flags = TAKES(DEVICE) | TAKES(THREADS) | TAKES(BUDGET) | TOLERANCE_FLAGS,
    .own = {[OWN_TOLERANCE] = {"--tolerance", "ATOL_RTOL",
                               "such as 1e-5_1e-3; or on (default), or off", TEXT},
            [OWN_ROTATING] = {"--rotating", "SIZE",
                              "of operands to cycle through, or 0 (default: twice the cache)",
                              TEXT},
            [OWN_ALGORITHMS] = {"--algorithms", "N", "to try (default: 8 on a GPU, all on a CPU)",
                                COUNT, 1, 32},
            [OWN_SECONDS] = {"--candidate-seconds", "SECONDS",
                             "of timing for each candidate (default: no limit)", SECONDS},
            [OWN_STEPS] = {"--candidate-steps", "N",
                           "timed calls of each candidate (default: no limit)", COUNT, 1,
                           INT64_MAX}},
    .supervised = true,
    .validate = validate,
    .run = run,
};
