/* html.h - the pieces of the report's page. Users' text reaches it through html_text() alone. */
#ifndef CLI_HTML_H
#define CLI_HTML_H

#include "base/json.h"

/* The page holds no script and loads nothing. */
void html_begin_page(FILE *out);
void html_end_page(FILE *out);

void html_text(FILE *out, const char *text);
/* `tag` may go on with attributes. */
void html_element(FILE *out, const char *tag, const char *text);

/* Headings are parted by '|'. One that starts with '>' stands over numbers. */
void html_begin_table(FILE *out, const char *headings);
void html_end_table(FILE *out);

/* The knobs in which a configuration differs from an entry's baseline. */
void html_changes(FILE *out, const json_t *entry, const json_t *config);

/* A logarithmic scale. Start from {0}, and include each value. */
typedef struct axis {
    double low, high;
} axis;

void axis_include(axis *self, double value);
/* From 0 to 100, with a margin at each end. */
double axis_percent(axis self, double value);
/* The least of 1, 2 and 5 times a power of ten that is not below `least`. */
double round_step(double least);
enum { MOST_TICKS = 8 };
/* Round values within it. */
size_t axis_ticks(axis self, double ticks[MOST_TICKS]);

#endif
