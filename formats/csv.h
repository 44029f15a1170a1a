/* csv.h - a table of text, as scripts and spreadsheets write it: RFC 4180 quoting, any line ending,
 * commas, semicolons, tabs or bars. Cells are trimmed. Empty rows, and rows that start with "# ",
 * are skipped. */
#ifndef FORMATS_CSV_H
#define FORMATS_CSV_H

#include <autotune.h>
#include <stdbool.h>

typedef struct csv_reader {
    const char *path;
    char *text, *next;
    char separator;
    bool one_line_rows; /* so that a stray quote spoils only its own */
    size_t next_line;

    size_t line;  /* where the current row starts, from 1 */
    char **cells; /* their text lasts as long as the reader */
    size_t cell_count;
} csv_reader;

/* The separator is the one on the first line that holds `heading`, in any case; the rows start
 * there, so a title above it is skipped. Errors name the file and the line. Close it in any case.
 */
autotune_status csv_open(csv_reader *self, const char *path, const char *heading);
/* The same for a file's text, which it takes over, with a row a line and no header. The rows start
 * at the first line that has a separator and one of `words`, a list that NULL ends. */
autotune_status csv_open_headless(csv_reader *self, const char *path, char *text,
                                  const char *const *words);
void csv_close(csv_reader *self);

/* Reads a row. At the end, `cell_count` is 0. After a bad row, it goes on with the next line. */
autotune_status csv_next(csv_reader *self);

/* A finite number. Where commas do not part the cells, one may be the decimal mark. */
bool csv_number(const csv_reader *self, const char *cell, double *number);

/* Puts the file and the current line in front of the current error. */
autotune_status csv_blame(const csv_reader *self, autotune_status status);

#endif
