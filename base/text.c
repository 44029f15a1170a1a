#include "base/text.h"

#include "base/plain_locale.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char white_space[] = " \t\r\n";

const char *text_from_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int text_index(const char *const *names, const char *name) {
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

bool text_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool text_ends_with(const char *text, const char *end) {
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static double take_number(const char **text) {
    double number = 0;
    for (; is_digit(**text); ++*text)
        number = fmin(10 * number + (**text - '0'), 1e300);
    return number;
}

double text_distance(const char *one, const char *other) {
    double distance = 0;
    while (*one || *other) {
        if (is_digit(*one) && is_digit(*other))
            distance += fabs(log2((1 + take_number(&one)) / (1 + take_number(&other))));
        else if (*one++ != *other++)
            return INFINITY;
    }
    return distance;
}

char *text_trim(char *text) {
    text += strspn(text, white_space);
    size_t length = strlen(text);
    while (length && strchr(white_space, text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *text_next_item(char **rest) {
    char *item = strsep(rest, ",");
    return item ? text_trim(item) : NULL;
}

bool text_to_integer(const char *text, int64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0;
}

bool text_to_real(const char *text, double *value) {
    char *end = NULL;
    locale_t earlier = plain_locale_enter();
    *value = strtod(text, &end);
    plain_locale_leave(earlier);
    return end != text && !*end && isfinite(*value) && !strpbrk(text, "xX");
}

bool text_to_bytes(const char *text, uint64_t *bytes) {
    static const char units[] = "kKmMgGtT";
    char digits[32];
    double number = 0;
    size_t length = strspn(text, "0123456789.");
    if (length >= sizeof digits)
        return false;
    snprintf(digits, sizeof digits, "%.*s", (int)length, text);
    const char *rest = text + length + strspn(text + length, " ");
    const char *unit = *rest ? strchr(units, *rest) : NULL;
    if (unit)
        rest += rest[1] == 'i' ? 2 : 1;
    if (!text_to_real(digits, &number) || (*rest && strcasecmp(rest, "B") != 0))
        return false;
    number = ldexp(number, unit ? 10 * (1 + (int)(unit - units) / 2) : 0);
    *bytes = number < 0x1p63 ? (uint64_t)number : 0;
    return *bytes > 0;
}

void text_append(char *text, size_t size, const char *format, ...) {
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    locale_t earlier = plain_locale_enter();
    vsnprintf(text + used, size - used, format, arguments);
    plain_locale_leave(earlier);
    va_end(arguments);
}

/* The length of the character at `text`, or 0 if it is not well-formed. */
static size_t decode_utf8(const char *text, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xC0 || *code > 0xF4)
        return 0;
    size_t length = 2U + (*code >= 0xE0) + (*code >= 0xF0);
    *code &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < smallest[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

bool text_is_utf8(const char *text) {
    uint32_t code = 0;
    for (size_t length = 0; *text; text += length) {
        length = decode_utf8(text, &code);
        if (!length)
            return false;
    }
    return true;
}

static void replace_characters(char *text, bool controls_too) {
    while (*text) {
        uint32_t code = 0;
        size_t length = decode_utf8(text, &code);
        bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
        if (length && !(controls_too && control))
            text += length;
        else
            *text++ = '?';
    }
}

void text_make_utf8(char *text) {
    replace_characters(text, false);
}

void text_make_printable(char *text) {
    replace_characters(text, true);
}

bool text_read_line(const char *path, char *line, int size) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = fgets(line, size, file) != NULL;
    fclose(file);
    return found;
}
