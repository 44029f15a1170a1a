#include "cli/output.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/progress.h"

#include <stdarg.h>
#include <string.h>

autotune_status write_json(FILE *out, const json_t *value) {
    char *text = json_to_text(value, JSON_STYLE | JSON_ENSURE_ASCII);
    if (!text)
        return OUT_OF_MEMORY("the output");
    fprintf(out, "%s\n", text);
    free(text);
    return AUTOTUNE_OK;
}

autotune_status print_json(const json_t *value) {
    progress_clear();
    return write_json(stdout, value);
}

autotune_status print_new_json(json_t *value) {
    autotune_status status = print_json(value);
    json_decref(value);
    return status;
}

void print_field(const char *label, const char *format, ...) {
    char value[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    text_make_printable(value);
    progress_clear();
    printf("%-12s %s\n", label, value);
}

const char *describe_seconds(double seconds, char *text, size_t size) {
    /* From 999.5, three digits would need an exponent. */
    if (seconds < 0.9995)
        snprintf(text, size, "%.3g ms", 1e3 * seconds);
    else
        snprintf(text, size, seconds < 999.5 ? "%.3g s" : "%.0f s", seconds);
    return text;
}

void print_source(const json_t *result) {
    const char *source = json_text_at(result, "source");
    double id = json_number_at(result, "id");
    char took[32];
    describe_seconds(json_number_at(result, "search_s"), took, sizeof took);
    if (strcmp(source, "search") == 0)
        print_field("source",
                    id > 0 ? "search: %.0f trials in %s, stored as entry %.0f"
                           : "search: %.0f trials in %s, not stored",
                    json_number_at(result, "trials"), took, id);
    else if (strcmp(source, "cache") == 0)
        print_field("source", "cache: entry %.0f, in %s", id, took);
    else
        print_field("source", "baseline: not tuned");
}

void print_rejections(const json_t *result) {
    double id = json_number_at(result, "id");
    double rejected = json_number_at(result, "rejected_trials");
    if (rejected > 0)
        print_field("rejected",
                    id > 0 ? "%.0f; 'autotune-db trials %.0f' says why"
                           : "%.0f; AUTOTUNE_LOG=debug says why",
                    rejected, id);
}

static void print_gain(const json_t *verdict) {
    const json_t *interval = json_object_get(verdict, "speedup_ci");
    double baseline_ms = json_number_at(verdict, "baseline_ms");
    if (json_number_at(verdict, "speedup") == 1) {
        print_field("step", "%.4g ms; nothing was clearly faster than the baseline", baseline_ms);
        return;
    }
    print_field("step", "%.4g ms, from %.4g ms", json_number_at(verdict, "best_ms"), baseline_ms);
    print_field("speedup", "%.3fx (95%% confidence: %.3fx to %.3fx)",
                json_number_at(verdict, "speedup"), json_number_value(json_array_get(interval, 0)),
                json_number_value(json_array_get(interval, 1)));
    if (json_number_at(verdict, "speedup") > 1) /* not so when the baseline needs too much memory */
        print_field("break-even", "the search pays for itself after %.0f steps",
                    json_number_at(verdict, "break_even_steps"));
}

void print_verdict(const json_t *verdict) {
    const char *label = "config";
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(verdict, "config"), knob, value) {
        print_field(label, "%s=%s", knob, json_string_value(value));
        label = "";
    }
    if (*json_text_at(verdict, "note"))
        print_field("note", "%s", json_text_at(verdict, "note"));
    if (json_number_at(verdict, "baseline_ms") == 0)
        return;
    print_gain(verdict);
    const char *check = json_text_at(verdict, "check");
    if (*json_text_at(verdict, "check_note"))
        print_field("check", "%s: %s", check, json_text_at(verdict, "check_note"));
    else if (json_number_at(verdict, "checked_steps") > 0)
        print_field("check", "%s, over %.0f steps", check,
                    json_number_at(verdict, "checked_steps"));
    else if (strcmp(check, "off") == 0)
        print_field("check", "%s", check);
    if (json_is_true(json_object_get(json_object_get(verdict, "live"), "searching")))
        print_field("note", "the run ended before its search; the next goes on from here");
    else if (json_text_is(verdict, "verdict", "undecided"))
        print_field("note", "undecided: the budget ran out first. Up to three runs go on from each "
                            "other, and so does one with a larger budget");
    else if (!json_is_true(json_object_get(verdict, "complete")))
        print_field("note", "the budget ran out first%s",
                    json_number_at(verdict, "id") > 0 ? "; a larger one will go on from here" : "");
}

void table_add(table *self, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    char **cell = length < 0 ? NULL : ARRAY_PUSH(self->cells, self->cell_count);
    if (cell) {
        text_make_printable(text);
        *cell = text;
    } else if (length >= 0) {
        free(text);
    }
    self->out_of_memory |= !cell;
}

static size_t characters(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xC0) != 0x80;
    return count;
}

/* The headings are row 0. */
static const char *cell_at(const table *self, size_t index, size_t columns) {
    if (index >= columns)
        return self->cells[index - columns];
    return self->headings[index] + (self->headings[index][0] == '>');
}

static void print_table(const table *self, size_t columns) {
    size_t widths[MOST_COLUMNS] = {0};
    progress_clear();
    for (size_t i = 0; i < columns + self->cell_count; i++)
        widths[i % columns] = size_max(widths[i % columns], characters(cell_at(self, i, columns)));
    for (size_t i = 0; i < columns + self->cell_count; i++) {
        const char *text = cell_at(self, i, columns);
        int padding = (int)(widths[i % columns] - characters(text));
        bool right = self->headings[i % columns][0] == '>';
        bool last = i % columns + 1 == columns;
        printf("%*s%s%*s%s", right ? padding : 0, "", text, right || last ? 0 : padding, "",
               last ? "\n" : "  ");
    }
}

autotune_status table_finish(table *self) {
    size_t columns = 1;
    while (self->headings[columns])
        columns++;
    if (!self->out_of_memory)
        print_table(self, columns);
    for (size_t i = 0; i < self->cell_count; i++)
        free(self->cells[i]);
    free(self->cells);
    return self->out_of_memory ? OUT_OF_MEMORY("a table") : AUTOTUNE_OK;
}

/* Its start says more than a count would. The cut falls between two characters. */
static void begin_long_change(const char *knob, const char *setting, char *text, size_t size) {
    snprintf(text, size, "%s=%s", knob, setting);
    size_t end = strlen(text) - 1;
    while (end && (text[end] & 0xC0) == 0x80)
        end--;
    memcpy(text + end, "...", sizeof "...");
}

const char *describe_changes(const json_t *config, const json_t *baseline, char *text,
                             size_t size) {
    enum { ROOM_FOR_THE_COUNT = 16 };
    const char *knob = NULL;
    json_t *value = NULL;
    size_t left_out = 0;
    text[0] = '\0';
    json_object_foreach((json_t *)config, knob, value) {
        if (json_equal(value, json_object_get(baseline, knob)))
            continue;
        const char *setting = json_text_at(config, knob);
        size_t length = strlen(text) + strlen(knob) + strlen(setting);
        if (!left_out && length + ROOM_FOR_THE_COUNT < size)
            text_append(text, size, "%s%s=%s", *text ? " " : "", knob, setting);
        else if (!*text)
            begin_long_change(knob, setting, text, size - ROOM_FOR_THE_COUNT);
        else
            left_out++;
    }
    if (left_out)
        text_append(text, size, "%s+%zu more", *text ? " " : "", left_out);
    return *text ? text : "(baseline)";
}
