#include "formats/csv.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LARGEST_FILE_MIB = 256 };

static autotune_status read_stream(csv_reader *self, FILE *file, size_t *size) {
    struct stat known = {0}; /* a pipe has no size, and is refused once it has been read that far */
    fstat(fileno(file), &known);
    for (size_t room = 1 << 16;; room *= 2) {
        if (size_max(*size, (size_t)known.st_size) >> 20 >= LARGEST_FILE_MIB)
            return INVALID("%s: a CSV file must be smaller than %d MiB", self->path,
                           LARGEST_FILE_MIB);
        char *larger = realloc(self->text, room + 1);
        if (!larger)
            return OUT_OF_MEMORY(self->path);
        self->text = larger;
        *size += fread(larger + *size, 1, room - *size, file);
        larger[*size] = '\0';
        if (ferror(file))
            return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", self->path, strerror(errno));
        if (*size < room || (larger[0] == '\0' && larger[1] == '\0')) /* or it may never end */
            return AUTOTUNE_OK;
    }
}

static autotune_status convert_utf16(csv_reader *self, size_t *size) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return INVALID("%s: cannot read UTF-16 here; save it as UTF-8", self->path);
    size_t room = 2 * *size;
    char *converted = calloc(room + 1, 1);
    char *from = self->text;
    char *to = converted;
    bool whole = converted && iconv(converter, &from, size, &to, &room) != (size_t)-1;
    iconv_close(converter);
    if (!converted)
        return OUT_OF_MEMORY(self->path);
    free(self->text);
    self->text = converted;
    *size = (size_t)(to - converted);
    return whole ? AUTOTUNE_OK : INVALID("%s: its UTF-16 is damaged", self->path);
}

static autotune_status read_text(csv_reader *self) {
    FILE *file = fopen(self->path, "rb");
    if (!file)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", self->path, strerror(errno));
    size_t size = 0;
    autotune_status status = read_stream(self, file, &size);
    fclose(file);
    TRY(status);
    if (strncmp(self->text, "\xFF\xFE", 2) == 0 || strncmp(self->text, "\xFE\xFF", 2) == 0)
        TRY(convert_utf16(self, &size));
    if (strlen(self->text) != size)
        return INVALID("%s: not a text file; save it as CSV, in UTF-8", self->path);
    self->next = self->text + (strncmp(self->text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    return AUTOTUNE_OK;
}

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

static autotune_status start(csv_reader *self, const char *path) {
    *self = (csv_reader){.path = path, .next_line = 1};
    TRY(read_text(self));
    return self->next[strspn(self->next, " \t\r\n")] ? AUTOTUNE_OK
                                                     : INVALID("%s: the file is empty", path);
}

autotune_status csv_open(csv_reader *self, const char *path, const char *heading) {
    TRY(start(self, path));
    for (; *self->next; skip_line(self)) {
        self->separator = separator_beside(self->next, heading);
        if (self->separator && !is_comment(self->next))
            return AUTOTUNE_OK;
    }
    return INVALID("%s: line 1: the header has no column named %s", path, heading);
}

autotune_status csv_open_headless(csv_reader *self, const char *path, const char *const *words) {
    TRY(start(self, path));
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
        if (!*self->next)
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
    for (char *at = strstr(cell, no_break); at; at = strstr(at, no_break)) {
        *at = ' ';
        memmove(at + 1, at + 2, strlen(at + 2) + 1);
    }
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
            TRY(csv_blame(self, read_cell(self, &last)));
            empty &= !*self->cells[self->cell_count - 1];
        }
    }
    return AUTOTUNE_OK;
}
