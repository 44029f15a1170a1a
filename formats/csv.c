#include "formats/csv.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/text_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A row without a header costs its reader far more memory than a row of a table. */
enum { MOST_LINES = 20000000, MOST_HEADLESS_LINES = 2000000, MOST_CELLS = 65536 };

static bool ends_line(const char *at) {
    return *at == '\n' || (*at == '\r' && at[1] != '\n');
}

/* Not just any '#', which also starts a spreadsheet's errors. */
static bool is_comment(const char *line) {
    return line[0] == '#' && strchr(" #\r\n", line[1]);
}

static void skip_line(csv_reader *self) {
    while (*self->next && !ends_line(self->next))
        self->next++;
    self->next += *self->next != '\0';
    self->next_line++;
}

/* The separator beside `heading`, if that is a whole cell of this line; or 0. */
static char separator_beside(const char *line, const char *heading) {
    size_t length = strlen(heading);
    const char *end = line + strcspn(line, "\r\n");
    for (const char *at = line; at < end; at++) {
        if (strncasecmp(at, heading, length) != 0)
            continue;
        const char *before = at;
        const char *after = at + length + strspn(at + length, " \"");
        while (before > line && strchr(" \"", before[-1]))
            before--;
        if ((before > line && !strchr(",;\t|", before[-1])) ||
            (after < end && !strchr(",;\t|", *after)))
            continue;
        if (before > line)
            return before[-1];
        return *(after < end ? after : ",");
    }
    return '\0';
}

/* The next separator after `word`, or else the last before it, if it is in this line; or 0. */
static char separator_near(const char *line, const char *word) {
    size_t length = strlen(word);
    const char *end = line + strcspn(line, "\r\n");
    for (const char *at = line; at < end; at++) {
        if (strncasecmp(at, word, length) != 0)
            continue;
        const char *after = at + strcspn(at, ",;\t|\r\n");
        while (at > line && !strchr(",;\t|", *at))
            at--;
        const char *found = after < end ? after : at;
        return *(strchr(",;\t|", *found) ? found : "");
    }
    return '\0';
}

static autotune_status start(csv_reader *self, const char *path, char *text, size_t most_lines) {
    *self = (csv_reader){.path = path, .text = text, .next = text, .next_line = 1};
    size_t lines = 0;
    for (const char *at = text; (at = strpbrk(at, "\r\n")); at++)
        if (ends_line(at) && ++lines > most_lines)
            return INVALID("%s: a CSV file may have at most %zu lines", path, most_lines);
    return text[strspn(text, " \t\r\n")] ? AUTOTUNE_OK : INVALID("%s: the file is empty", path);
}

autotune_status csv_open(csv_reader *self, const char *path, const char *heading) {
    *self = (csv_reader){0};
    TRY(text_file_read(path, "CSV", TEXT_FILE_USUAL_MIB, &self->text));
    TRY(start(self, path, self->text, MOST_LINES));
    for (; *self->next; skip_line(self)) {
        self->separator = separator_beside(self->next, heading);
        if (self->separator && !is_comment(self->next))
            return AUTOTUNE_OK;
    }
    return INVALID("%s: line 1: the header has no column named %s", path, heading);
}

autotune_status csv_open_headless(csv_reader *self, const char *path, char *text,
                                  const char *const *words) {
    TRY(start(self, path, text, MOST_HEADLESS_LINES));
    self->one_line_rows = true;
    for (; *self->next; skip_line(self)) {
        for (const char *const *word = words; *word && !is_comment(self->next); word++) {
            self->separator = separator_near(self->next, *word);
            if (self->separator)
                return AUTOTUNE_OK;
        }
    }
    return INVALID("%s: line 1: no row holds '%s' and a further cell", path, words[0]);
}

bool csv_number(const csv_reader *self, const char *cell, double *number) {
    char text[64];
    if (snprintf(text, sizeof text, "%s", cell) >= (int)sizeof text)
        return false;
    char *comma = self->separator == ',' ? NULL : strchr(text, ',');
    if (comma)
        *comma = '.';
    return text_to_real(text, number);
}

void csv_close(csv_reader *self) {
    free(self->text);
    free(self->cells);
    *self = (csv_reader){0};
}

autotune_status csv_blame(const csv_reader *self, autotune_status status) {
    return status == AUTOTUNE_OK ? status
                                 : FAIL_WITHIN(status, "%s: line %zu", self->path, self->line);
}

/* Moves a quoted cell's contents to `*end`, and reads on past its closing quote. */
static autotune_status unquote(csv_reader *self, char **end) {
    for (self->next++; *self->next != '"' || self->next[1] == '"'; self->next++) {
        if (!*self->next || (self->one_line_rows && ends_line(self->next)))
            return INVALID("the quote that opens cell %zu is never closed", self->cell_count + 1);
        self->next_line += ends_line(self->next);
        self->next += *self->next == '"';
        *(*end)++ = *self->next;
    }
    self->next += 1 + strspn(self->next + 1, " ");
    if (*self->next != self->separator && !strchr("\r\n", *self->next))
        return INVALID("cell %zu goes on after its closing quote", self->cell_count + 1);
    return AUTOTUNE_OK;
}

/* Spreadsheets and web pages leave no-break spaces around what was pasted. */
static char *trim(char *cell) {
    static const char no_break[] = "\xC2\xA0";
    char *end = cell;
    for (const char *at = cell; *at; at++) {
        bool is_space = at[0] == no_break[0] && at[1] == no_break[1];
        at += is_space;
        *end++ = *(is_space ? " " : at);
    }
    *end = '\0';
    return text_trim(cell);
}

static autotune_status read_cell(csv_reader *self, bool *last) {
    self->next += strspn(self->next, " ");
    char *cell = self->next;
    char *end = cell;
    if (*cell == '"')
        TRY(unquote(self, &end));
    while (*self->next && *self->next != self->separator && !ends_line(self->next))
        *end++ = *self->next++;
    *last = *self->next != self->separator;
    self->next += *self->next != '\0';
    self->next_line += *last;
    *end = '\0';
    if (!text_is_utf8(cell))
        return INVALID("cell %zu is not UTF-8; save the file as UTF-8", self->cell_count + 1);
    if (self->cell_count == MOST_CELLS)
        return INVALID("a row may have at most %d cells", MOST_CELLS);
    char **slot = ARRAY_PUSH(self->cells, self->cell_count);
    if (!slot)
        return OUT_OF_MEMORY("a row");
    *slot = trim(cell);
    return AUTOTUNE_OK;
}

autotune_status csv_next(csv_reader *self) {
    for (bool empty = true; empty;) {
        while (is_comment(self->next))
            skip_line(self);
        self->cell_count = 0;
        self->line = self->next_line;
        if (!*self->next)
            break;
        for (bool last = false; !last;) {
            autotune_status status = read_cell(self, &last);
            if (status != AUTOTUNE_OK && !last)
                skip_line(self);
            TRY(status);
            empty &= !*self->cells[self->cell_count - 1];
        }
    }
    return AUTOTUNE_OK;
}
