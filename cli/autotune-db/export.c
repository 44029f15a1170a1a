/* export.c - autotune-db export */
#include "cli/autotune-db/export.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/autotune-db/destination.h"
#include "cli/autotune-db/selection.h"
#include "cli/autotune-db/staleness.h"
#include "cli/output.h"
#include "formats/results_file.h"
#include "formats/tunableop.h"

#include <string.h>

enum { OWN_FORMAT = OWN_AFTER_FILTERS, OWN_OUTPUT, OWN_VALIDATORS, OWN_PREFIX };

typedef struct export_job {
    FILE *out;
    const cache_view *cache;
    const arguments *given;
    json_t *entries; /* those selected */
} export_job;

/* An archive has no ids. */
static bool is_same_entry(const json_t *record, const void *wanted) {
    static const char *const identity[] = {"key", "validators", "state", "created"};
    for (size_t k = 0; k < COUNT_OF(identity); k++)
        if (!json_equal(json_object_get(record, identity[k]), json_object_get(wanted, identity[k])))
            return false;
    return true;
}

static autotune_status export_json(const export_job *job) {
    json_t *archive = NULL;
    if (job->cache->file)
        TRY(db_dump(job->cache->file, &archive));
    else
        archive = db_new_archive();
    const char *name = NULL;
    json_t *records = NULL;
    json_object_foreach(archive, name, records) {
        apply_filters(job->given, records);
        if (job->given->operand)
            json_keep(records, is_same_entry, json_array_get(job->entries, 0));
    }
    json_t *file = json_pack("{ss si}", "format", RESULTS_FORMAT, "version", RESULTS_VERSION);
    autotune_status status =
        write_json(job->out, json_object_update_new(file, archive) ? NULL : file);
    json_decref(file);
    return status;
}

static autotune_status export_csv(const export_job *job) {
    const json_t *entry = json_array_get(job->entries, 0);
    json_t *trials = NULL;
    if (!job->given->operand) {
        write_entries_csv(job->out, job->entries);
        return AUTOTUNE_OK;
    }
    TRY(db_list_trials(job->cache->file, json_integer_at(entry, "id"), &trials));
    write_trials_csv(job->out, entry, trials);
    json_decref(trials);
    return AUTOTUNE_OK;
}

static autotune_status warn_if_stale(const export_job *job) {
    TRY(mark_stale(job->cache, job->entries));
    for (size_t i = 0; i < json_array_size(job->entries); i++) {
        const json_t *entry = json_array_get(job->entries, i);
        char names[128];
        if (is_stale(entry))
            LOG_WARNING("entry %.0f is stale (%s)", json_number_at(entry, "id"),
                        stale_names(entry, names, sizeof names));
    }
    return AUTOTUNE_OK;
}

static autotune_status export_header(const export_job *job) {
    const char *prefix = job->given->own[OWN_PREFIX].text;
    if (!job->given->operand)
        keep_answers(job->entries);
    if (json_array_size(job->entries) != 1)
        return INVALID("a header holds one winner, and %zu entries match; give an ID",
                       json_array_size(job->entries));
    const json_t *entry = json_array_get(job->entries, 0);
    if (!is_finished(entry))
        return INVALID("entry %s is unfinished, and has no winner", job->given->operand);
    TRY(warn_if_stale(job));
    return write_header(job->out, entry, prefix ? prefix : "TUNED_");
}

static int newest_first(const json_t *a, const json_t *b) {
    int order = strcmp(json_text_at(b, "created"), json_text_at(a, "created"));
    return order ? order : (json_integer_at(b, "id") > json_integer_at(a, "id")) * 2 - 1;
}

static bool format_line(const json_t *entry, char line[TUNABLEOP_RESULT_SIZE]) {
    return tunableop_format_result(json_text_at(entry, "signature"),
                                   json_text_at(json_object_get(entry, "config"), GEMM_KNOB),
                                   json_number_at(entry, "best_ms"), line);
}

static bool gives_line(const json_t *entry, const void *unused) {
    (void)unused;
    char line[TUNABLEOP_RESULT_SIZE];
    gemm_shape shape;
    if (!is_finished(entry) || !gemm_shape_from_signature(&shape, json_text_at(entry, "signature")))
        return false;
    if (format_line(entry, line))
        return true;
    LOG_WARNING("entry %.0f is left out: %s", json_number_at(entry, "id"), autotune_last_error());
    return false;
}

/* Takes the entries that give no line out of the job. */
static autotune_status list_results(const export_job *job, json_t *results) {
    if (!json_sort(job->entries, newest_first))
        return OUT_OF_MEMORY("the results");
    json_keep(job->entries, gives_line, NULL);
    const char *device = json_text_at(json_array_get(job->entries, 0), "device");
    for (size_t i = 0; i < json_array_size(job->entries); i++) {
        const json_t *entry = json_array_get(job->entries, i);
        char line[TUNABLEOP_RESULT_SIZE];
        if (!json_text_is(entry, "device", device))
            return INVALID("the GEMMs are of '%s' and of '%s'; choose one with --device", device,
                           json_text_at(entry, "device"));
        if (!format_line(entry, line) || json_array_append_new(results, json_string(line)) != 0)
            return OUT_OF_MEMORY("the results");
    }
    return json_array_size(results) ? warn_if_stale(job)
                                    : INVALID("no entry is a GEMM that TunableOp could use");
}

static autotune_status export_tunableop(const export_job *job) {
    const char *path = job->given->own[OWN_VALIDATORS].text;
    json_t *results = json_array();
    char *text = NULL;
    tunableop_file model;
    autotune_status status = tunableop_read(&model, path);
    if (status == AUTOTUNE_OK && json_object_size(model.validators) == 0)
        status = INVALID("%s has no Validator lines; name a results file that PyTorch wrote", path);
    if (status == AUTOTUNE_OK)
        status = list_results(job, results);
    if (status == AUTOTUNE_OK)
        status = tunableop_format_file(model.validators, results, &text);
    if (status == AUTOTUNE_OK)
        fputs(text, job->out);
    free(text);
    json_decref(results);
    tunableop_free(&model);
    return status;
}

typedef struct export_format {
    const char *name, *extension;
    autotune_status (*write)(const export_job *job);
    output_kind kind;
} export_format;

static const export_format formats[] = {
    {"json", ".json", export_json, {"a JSON export", "{\"format\": \"" RESULTS_FORMAT "\", *"}},
    {"csv",
     ".csv",
     export_csv,
     {"a CSV export",
      "@(id,created,state,signature,device,ranks|number,status,started_s,step_ms,peak_bytes),*"}},
    {"tunableop", "", export_tunableop, {"a file of TunableOp's results", "Validator,*"}},
    {"header", ".h", export_header, {"a header", HEADER_OPENING}}};

/* NULL for an unknown name. */
static const export_format *chosen_format(const arguments *given) {
    const char *name = given->own[OWN_FORMAT].text;
    const char *output = given->own[OWN_OUTPUT].text;
    const char *extension = output ? strrchr(output, '.') : NULL;
    if (!name && given->flags[FLAG_JSON].text)
        name = "json";
    if (!name && given->own[OWN_VALIDATORS].text)
        name = "tunableop";
    for (const export_format *each = formats; each < formats + COUNT_OF(formats); each++)
        if (name ? strcasecmp(name, each->name) == 0
                 : extension && strcasecmp(extension, each->extension) == 0)
            return each;
    return name ? NULL : formats;
}

static autotune_status validate(const arguments *given) {
    const export_format *format = chosen_format(given);
    const char *prefix = given->own[OWN_PREFIX].text;
    if (!format)
        return INVALID("--format takes json, csv, tunableop or header, not '%s'",
                       given->own[OWN_FORMAT].text);
    if (given->flags[FLAG_JSON].text && format->write != export_json)
        return INVALID("--json and --format %s ask for different things", format->name);
    if (format->write == export_tunableop && !given->own[OWN_VALIDATORS].text)
        return INVALID("PyTorch takes only a file with its own validator lines, so name one that "
                       "it wrote with --validators FILE");
    if (format->write != export_tunableop && given->own[OWN_VALIDATORS].text)
        return INVALID("--validators is for --format tunableop");
    if (prefix && format->write != export_header)
        return INVALID("--prefix is for --format header");
    if (prefix && !is_identifier(prefix))
        return INVALID("--prefix takes the start of a C name, not '%s'", prefix);
    return cache_validate_id(given);
}

static autotune_status write_export(FILE *out, const cache_view *cache, const arguments *given) {
    export_job job = {out, cache, given};
    if (!cache->file)
        LOG_WARNING("%s holds no cache yet", cache->path);
    const export_format *format = chosen_format(given);
    if (given->operand || format->write != export_json) /* which reads the cache for itself */
        TRY(select_entries(cache, given, &job.entries));
    autotune_status status = format->write(&job);
    json_decref(job.entries);
    return status;
}

static autotune_status show(const cache_view *cache, const arguments *given) {
    const char *output = given->own[OWN_OUTPUT].text;
    const char *input = given->own[OWN_VALIDATORS].text;
    if (output && input && path_is_same(output, input))
        return INVALID("%s is the --validators file, and would be lost; name another", output);
    return deliver(output, chosen_format(given)->kind, write_export, cache, given);
}

static autotune_status run(const arguments *given) {
    return cache_show(given, show);
}

const command export_command = {
    .name = "export",
    .operand = "[ID]",
    .summary = "write JSON, CSV, TunableOp's results or a C header",
    .details = "Writes the cache, or one entry, as:\n"
               "  json       every record, for 'autotune-db import'\n"
               "  csv        a row for each entry; with an ID, for each of its trials\n"
               "  tunableop  the GEMMs' winners, for PyTorch\n"
               "  header     one winner's knobs, as C macros",
    .example = "export 1 --output tuned.h",
    .own = {FILTER_FLAGS,
            [OWN_FORMAT] = {"--format", "FORMAT", "(default: by the output's extension, or json)",
                            TEXT},
            [OWN_OUTPUT] = {"--output", "FILE", "where to write (default: stdout)", TEXT},
            [OWN_VALIDATORS] = {"--validators", "FILE",
                                "for tunableop: a results file that PyTorch wrote", TEXT},
            [OWN_PREFIX] = {"--prefix", "NAME", "for header: of each macro (default: TUNED_)",
                            TEXT}},
    .validate = validate,
    .run = run,
};
