#include "formats/results_file.h"

#include "base/array.h"
#include "base/error.h"
#include "formats/foreign.h"
#include "formats/json_file.h"
#include "formats/text_file.h"
#include "formats/tunableop.h"

#include <math.h>
#include <string.h>

enum { LARGEST_MIB = 1024, MOST_VALUES = 50000000 };

static autotune_status skip(results_file *self, const tunableop_line *line, const char *reason) {
    self->skipped = json_push(self->skipped, json_pack("{sI so}", "line", (json_int_t)line->number,
                                                       "reason", json_from_text(reason)));
    return self->skipped ? AUTOTUNE_OK : OUT_OF_MEMORY("a note");
}

/* `seen` has the shapes of the earlier results, since for TunableOp the first of a shape wins. */
static autotune_status take_line(results_file *self, const tunableop_line *line, const char *device,
                                 json_t *seen) {
    char signature[GEMM_SIGNATURE_SIZE];
    char variant[TUNABLEOP_TEXT_SIZE];
    if (line->kind != TUNABLEOP_GEMM)
        return skip(self, line, line->why);
    if (!line->solution)
        return skip(self, line, "it has no result; 'autotune gemm' tunes such lines");
    if (json_object_get(seen, gemm_signature(&line->shape, signature)))
        return skip(self, line, "an earlier line has the same shape");
    if (json_object_set(seen, signature, json_true()) != 0)
        return OUT_OF_MEMORY("a hint");
    if (!tunableop_variant(line->solution, variant))
        return skip(self, line, "its solution is neither Default nor one of cuBLASLt's");
    json_t *hint = hint_new(self->format, "", device, signature);
    self->hints = json_push(self->hints, hint);
    json_t *config = json_pack("{ss}", GEMM_KNOB, variant);
    autotune_status status =
        self->hints && config
            ? hint_add(hint, config, isfinite(line->ms) && line->ms > 0 ? line->ms : NAN)
            : OUT_OF_MEMORY("a hint");
    json_decref(config);
    return status;
}

/* A bad line is skipped, but a file with no other is damaged as a whole. */
static autotune_status require_a_sound_line(const tunableop_file *file) {
    for (size_t i = 0; i < file->line_count; i++)
        if (file->lines[i].kind != TUNABLEOP_MALFORMED)
            return AUTOTUNE_OK;
    return file->line_count
               ? INVALID("%s: line %zu: %s", file->csv.path, file->lines->number, file->lines->why)
               : AUTOTUNE_OK;
}

/* Takes over the text. */
static autotune_status read_tunableop(results_file *self, const char *path, char *text) {
    self->format = "tunableop";
    tunableop_file file;
    autotune_status status = tunableop_parse(&file, path, text);
    if (status == AUTOTUNE_OK)
        status = require_a_sound_line(&file);
    const char *device = json_text_at(file.validators, "CUDA_DEVICE"); /* as in "9.0:NAME" */
    device = strchr(device, ':') ? strchr(device, ':') + 1 : device;
    json_t *seen = json_object();
    for (size_t i = 0; i < file.line_count && status == AUTOTUNE_OK; i++)
        status = take_line(self, &file.lines[i], device, seen);
    json_decref(seen);
    tunableop_free(&file);
    return status;
}

static autotune_status take_archive(results_file *self, json_t *root) {
    double version = json_number_at(root, "version");
    if (version > RESULTS_VERSION)
        return INVALID("version %.0f is newer than this autotune, which reads up to %d; "
                       "upgrade autotune",
                       version, RESULTS_VERSION);
    if (version != RESULTS_VERSION)
        return INVALID("'version' must be %d", RESULTS_VERSION);
    self->format = RESULTS_FORMAT;
    self->archive = json_incref(root);
    return AUTOTUNE_OK;
}

static autotune_status take_json(results_file *self, json_t *root) {
    if (json_text_is(root, "format", RESULTS_FORMAT))
        return take_archive(self, root);
    if (json_member(root, "ConfigurationSpace"))
        return INVALID("this is a T1 spec, which holds no results; 'autotune kernel' tunes it");
    if (!kernel_tuner_is(root) && !t4_is(root))
        return INVALID("this JSON is not from 'autotune-db export' (\"format\": \"" RESULTS_FORMAT
                       "\"), T4 (\"results\") or Kernel Tuner (\"tune_params_keys\")");
    json_t *hint = NULL;
    self->format = kernel_tuner_is(root) ? "kernel-tuner" : "t4";
    TRY((kernel_tuner_is(root) ? kernel_tuner_read : t4_read)(root, &hint));
    self->hints = json_push(self->hints, hint);
    return self->hints ? AUTOTUNE_OK : OUT_OF_MEMORY("a hint");
}

/* Python writes NaN and Infinity, which JSON lacks. Each becomes a string of the same length: as a
 * time that means a failure, and among the metrics that we skip it does no harm. */
static void quote_non_finite(char *text) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    bool quoted = false;
    for (char *at = text; *at; at++) {
        for (size_t i = 0; i < COUNT_OF(words) && !quoted && strchr("NI-", *at); i++)
            if (strncmp(at, words[i], strlen(words[i])) == 0)
                at[0] = at[strlen(words[i]) - 1] = '"';
        quoted ^= *at == '"';
        at += quoted && at[0] == '\\' && at[1];
    }
}

static autotune_status read_json(results_file *self, const char *path, char *text) {
    json_t *root = NULL;
    autotune_status status = json_check_limits(text, MOST_VALUES);
    if (status != AUTOTUNE_OK)
        return FAIL_WITHIN(status, "%s", path);
    quote_non_finite(text);
    status = json_file_parse(path, text, &root);
    if (status == AUTOTUNE_ERROR_INVALID)
        root = kernel_tuner_parse_unclosed(text);
    if (!root)
        return status;
    status = take_json(self, root);
    json_decref(root);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%s", path);
}

autotune_status results_file_read(results_file *self, const char *path) {
    *self = (results_file){.hints = json_array(), .skipped = json_array()};
    if (!self->hints || !self->skipped)
        return OUT_OF_MEMORY(path);
    char *text = NULL;
    TRY(text_file_read(path, "JSON or CSV", LARGEST_MIB, &text));
    const char *extension = strrchr(path, '.');
    bool is_json = strchr("{[/", text[strspn(text, " \t\r\n")]) ||
                   (extension && strcasecmp(extension, ".json") == 0 && strchr(text, '{'));
    if (!is_json)
        return read_tunableop(self, path, text);
    autotune_status status = read_json(self, path, text);
    free(text);
    return status;
}

void results_file_free(results_file *self) {
    json_decref(self->archive);
    json_decref(self->hints);
    json_decref(self->skipped);
    *self = (results_file){0};
}
