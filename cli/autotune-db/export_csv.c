/* export_csv.c - entries or trials for a spreadsheet, which must not run any of their text. */
#include "cli/autotune-db/export.h"

#include "base/text.h"

#include <string.h>

static void put_quoted(FILE *out, const char *text) {
    for (; *text; text++) {
        bool c1 = (unsigned char)text[0] == 0xC2 && (text[1] & 0xE0) == 0x80;
        if (*text == '"')
            fputc('"', out);
        fputc(c1 || (unsigned char)*text < ' ' || *text == 0x7F ? ' ' : *text, out);
        text += c1;
    }
}

static bool starts_formula(const char *text) {
    double number = 0;
    while (*text && (unsigned char)*text <= ' ')
        text++;
    return *text && strchr("=+-@", *text) && !text_to_real(text, &number);
}

static void put_text(FILE *out, const char *text) {
    fputs(starts_formula(text) ? "\"'" : "\"", out);
    put_quoted(out, text);
    fputc('"', out);
}

static void put_pairs(FILE *out, const json_t *pairs) {
    const char *key = NULL;
    json_t *value = NULL;
    const char *gap = "";
    fputc('"', out);
    json_object_foreach((json_t *)pairs, key, value) {
        fputs(!*gap && strchr("=+-@ ", *key) ? "'" : gap, out);
        put_quoted(out, key);
        fputc('=', out);
        put_quoted(out, json_text_at(pairs, key));
        gap = " ";
    }
    fputc('"', out);
}

static void put_value(FILE *out, const json_t *value) {
    if (json_is_string(value))
        put_text(out, json_string_value(value));
    else if (json_is_object(value))
        put_pairs(out, value);
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "true" : "false", out);
    else if (json_is_number(value))
        fprintf(out, "%.15g", json_number_value(value));
}

/* The headings, without a record. */
static void put_columns(FILE *out, const char *const *columns, const json_t *record) {
    for (size_t i = 0; columns[i]; i++) {
        fputs(i ? "," : "", out);
        if (record)
            put_value(out, json_object_get(record, columns[i]));
        else
            fputs(columns[i], out);
    }
}

void write_entries_csv(FILE *out, const json_t *entries) {
    static const char *const columns[] = {"id",          "created",  "state",    "signature",
                                          "device",      "ranks",    "nested",   "config",
                                          "trials",      "search_s", "complete", "check",
                                          "baseline_ms", "best_ms",  "speedup",  NULL};
    put_columns(out, columns, NULL);
    fputs(",speedup_low,speedup_high\n", out);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        put_columns(out, columns, entry);
        for (size_t end = 0; end < 2; end++) {
            fputc(',', out);
            put_value(out, json_array_get(json_object_get(entry, "speedup_ci"), end));
        }
        fputc('\n', out);
    }
}

void write_trials_csv(FILE *out, const json_t *entry, const json_t *trials) {
    static const char *const columns[] = {"number",     "status", "started_s", "step_ms",
                                          "peak_bytes", "reason", NULL};
    const json_t *knobs = json_object_get(json_object_get(entry, "space"), "knobs");
    for (size_t row = 0; row <= json_array_size(trials); row++) {
        const json_t *trial = row ? json_array_get(trials, row - 1) : NULL;
        put_columns(out, columns, trial);
        for (size_t k = 0; k < json_array_size(knobs); k++) {
            const char *name = json_text_at(json_array_get(knobs, k), "name");
            fputc(',', out);
            if (trial)
                put_value(out, json_object_get(json_object_get(trial, "config"), name));
            else
                put_text(out, name);
        }
        fputc('\n', out);
    }
}
