/* lines.h - a terminal's bytes as lines of plain text. A carriage return ends one too, and colours
 * and other escape sequences are left out. */
#ifndef COMMAND_LINES_H
#define COMMAND_LINES_H

#include <stdbool.h>
#include <stddef.h>

enum { LONGEST_LINE = 1 << 16, KEPT_LINES = 5, KEPT_LENGTH = 140 };

/* Start from {0}. */
typedef struct lines {
    char text[LONGEST_LINE];
    size_t length, repeats;
    enum { IN_TEXT, IN_ESCAPE, IN_SEQUENCE, IN_STRING } state;
    bool was_cut;                  /* a line was too long, and has lost its middle */
    bool has_returned, is_redrawn; /* the latest line began after a bare carriage return */
    size_t count;
    char last[KEPT_LINES][KEPT_LENGTH];
} lines;

/* The line that this byte ends, unless it is blank; or NULL. It lasts until the next call. */
const char *lines_add(lines *self, char byte);

/* Adds the last few to the current error. */
void lines_explain(const lines *self);

#endif
