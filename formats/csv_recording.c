#include "formats/csv_recording.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/csv.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char time_heading[] = "time_ms";

typedef struct column {
    const char *name; /* "" for none, as over a data frame's index: the column is ignored */
    json_t *values;   /* of a knob; borrowed */
    json_t *indices;  /* each value's */
    bool has_number;
    const char *first_text; /* its first value that is no number, and where */
    size_t text_line;
} column;

typedef struct parser {
    csv_reader csv;
    column *columns;
    size_t column_count, time_column;
} parser;

static autotune_status read_header(recording *self, parser *in) {
    in->columns = calloc(in->csv.cell_count + 1, sizeof *in->columns);
    self->knobs = json_object();
    if (!in->columns || !self->knobs)
        return OUT_OF_MEMORY("the header");
    in->column_count = in->time_column = in->csv.cell_count;
    for (size_t c = 0; c < in->column_count; c++) {
        column *at = &in->columns[c];
        at->name = in->csv.cells[c];
        bool is_time = strcasecmp(at->name, time_heading) == 0;
        if (is_time ? in->time_column < c : json_object_get(self->knobs, at->name) != NULL)
            return INVALID("two columns are named '%.100s'", at->name);
        if (is_time)
            in->time_column = c;
        if (is_time || !*at->name)
            continue;
        at->values = json_array();
        at->indices = json_object();
        if (json_object_set_new(self->knobs, at->name, at->values) != 0 || !at->indices)
            return OUT_OF_MEMORY("the header");
    }
    self->knob_count = json_object_size(self->knobs);
    if (in->time_column == in->column_count)
        return INVALID("the header has no column named %s", time_heading);
    return self->knob_count ? AUTOTUNE_OK : INVALID("the header names no knob");
}

static autotune_status read_time(const parser *in, const char *cell, double *ms) {
    static const char *const failures[] = {"", "nan", "inf", "na", "n/a", "#n/a", "null", "none"};
    *ms = INFINITY;
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        if (strcasecmp(cell, failures[i]) == 0)
            return AUTOTUNE_OK;
    if (csv_number(&in->csv, cell, ms) && *ms > 0)
        return AUTOTUNE_OK;
    return INVALID("%s is '%.100s'; write a plain number above 0, or nothing for a failure",
                   time_heading, cell);
}

/* A spreadsheet may write 16 as 16.0 in one file and not in the next. */
static autotune_status read_value(const parser *in, column *at, const char *cell, int *index) {
    if (!*cell)
        return INVALID("knob '%.100s' has no value", at->name);
    const json_t *known = json_object_get(at->indices, cell);
    if (known) {
        *index = (int)json_integer_value(known);
        return AUTOTUNE_OK;
    }
    char plain[32] = "";
    double number = 0;
    const char *text = cell;
    bool is_number = csv_number(&in->csv, cell, &number);
    at->has_number |= is_number;
    if (!is_number && !at->first_text) {
        at->first_text = cell;
        at->text_line = in->csv.line;
    }
    if (is_number && fabs(number) < 1e15) {
        text_append(plain, sizeof plain, "%.15g", number);
        text = plain;
    }
    known = json_object_get(at->indices, text);
    *index = (int)(known ? (size_t)json_integer_value(known) : json_array_size(at->values));
    if ((!known && json_array_append_new(at->values, json_string(text)) != 0) ||
        json_object_set_new(at->indices, text, json_integer(*index)) != 0 ||
        json_object_set_new(at->indices, cell, json_integer(*index)) != 0)
        return OUT_OF_MEMORY("a knob");
    return AUTOTUNE_OK;
}

static autotune_status check_width(const parser *in) {
    size_t count = in->csv.cell_count;
    size_t wanted = in->column_count;
    while (count > wanted && !*in->csv.cells[count - 1])
        count--;
    while (wanted > count && !*in->columns[wanted - 1].name)
        wanted--;
    if (count == wanted)
        return AUTOTUNE_OK;
    return INVALID("this row has %zu cells, and the header has %zu", count, wanted);
}

static autotune_status read_row(recording *self, const parser *in) {
    TRY(check_width(in));
    size_t counts[] = {self->row_count, self->row_count, self->row_count};
    int *row = array_push(&self->rows, &counts[0], self->knob_count * sizeof *row);
    double *ms = ARRAY_PUSH(self->ms, counts[1]);
    size_t *line = ARRAY_PUSH(self->lines, counts[2]);
    if (!row || !ms || !line)
        return OUT_OF_MEMORY("a row");
    self->row_count++;
    *line = in->csv.line;
    for (size_t c = 0; c < in->column_count; c++)
        if (in->columns[c].values)
            TRY(read_value(in, &in->columns[c], in->csv.cells[c], row++));
    return read_time(in, in->csv.cells[in->time_column], ms);
}

/* "auto" among sizes may be meant, and "#REF!" is not. Either way the strategy loses their order.
 */
static void warn_of_mixed_knobs(const parser *in) {
    for (const column *at = in->columns; at < in->columns + in->column_count; at++)
        if (at->has_number && at->first_text)
            LOG_WARNING("%s: line %zu: knob '%.100s' has the text '%.100s' among numbers, so its "
                        "values count as unordered",
                        in->csv.path, at->text_line, at->name, at->first_text);
}

static autotune_status read_all(recording *self, parser *in) {
    TRY(csv_open(&in->csv, self->path, time_heading));
    TRY(csv_blame(&in->csv, csv_next(&in->csv)));
    TRY(csv_blame(&in->csv, read_header(self, in)));
    size_t header_line = in->csv.line;
    for (;;) {
        TRY(csv_blame(&in->csv, csv_next(&in->csv)));
        if (in->csv.cell_count == 0)
            break;
        TRY(csv_blame(&in->csv, read_row(self, in)));
    }
    if (self->row_count == 0)
        return INVALID("%s: line %zu: no row follows the header", self->path, header_line);
    warn_of_mixed_knobs(in);
    return AUTOTUNE_OK;
}

autotune_status recording_read(recording *self, const char *path) {
    *self = (recording){.path = path};
    parser in = {0};
    autotune_status status = read_all(self, &in);
    for (size_t c = 0; c < in.column_count; c++)
        json_decref(in.columns[c].indices);
    free(in.columns);
    csv_close(&in.csv);
    return status;
}

void recording_free(recording *self) {
    json_decref(self->knobs);
    free(self->rows);
    free(self->ms);
    free(self->lines);
    *self = (recording){0};
}
