#include "command/lines.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

#include <string.h>

enum {
    ESCAPE = 0x1B,
    MOST_REPEATS = 100 /* of one byte: to match a pattern on a row of dots takes its square */
};

/* The sequences of ECMA-48. */
static void follow_escape(lines *self, unsigned char byte) {
    if (byte == ESCAPE)
        self->state = IN_ESCAPE;
    else if (self->state == IN_ESCAPE && (byte == '[' || byte == ']'))
        self->state = byte == '[' ? IN_SEQUENCE : IN_STRING;
    else if (self->state == IN_STRING ? byte == '\a'
                                      : byte >= (self->state == IN_ESCAPE ? '0' : '@'))
        self->state = IN_TEXT;
}

static void append(lines *self, char byte) {
    self->repeats = self->length && self->text[self->length - 1] == byte ? self->repeats + 1 : 0;
    if (self->repeats >= MOST_REPEATS)
        return;
    if (self->length == LONGEST_LINE - 1) {
        size_t quarter = LONGEST_LINE / 4;
        memmove(self->text + 2 * quarter, self->text + self->length - quarter, quarter);
        self->text[2 * quarter] = '~';
        self->length = 3 * quarter;
        self->was_cut = true;
    }
    self->text[self->length++] = byte;
}

static const char *end_line(lines *self, char byte) {
    self->is_redrawn = self->has_returned;
    self->has_returned = byte == '\r';
    self->text[self->length] = '\0';
    self->length = 0;
    self->state = IN_TEXT;
    const char *start = self->text + strspn(self->text, " \t");
    if (!*start)
        return NULL;
    char *kept = self->last[self->count++ % KEPT_LINES];
    *(char *)mempcpy(kept, start, strnlen(start, KEPT_LENGTH - 1)) = '\0';
    return self->text;
}

const char *lines_add(lines *self, char byte) {
    if (byte == '\n' || byte == '\r')
        return end_line(self, byte);
    if (byte == ESCAPE || self->state != IN_TEXT)
        follow_escape(self, (unsigned char)byte);
    else if ((unsigned char)byte >= ' ' || byte == '\t')
        append(self, byte);
    else
        append(self, ' ');
    return NULL;
}

void lines_explain(const lines *self) {
    char text[ERROR_MESSAGE_SIZE] = "";
    size_t first = self->count - size_min(self->count, KEPT_LINES);
    for (size_t i = first; i < self->count; i++)
        text_append(text, sizeof text, "%s%s", i > first ? " | " : "", self->last[i % KEPT_LINES]);
    autotune_set_error("%s; %s%s%s", autotune_last_error(),
                       self->was_cut ? "the middle of a line of over 64 KiB was not read; " : "",
                       *text ? "its last lines: " : "it printed nothing", text);
}
