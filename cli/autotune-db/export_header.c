/* export_header.c - a winner as C macros. Users' text goes only into string literals, and into
 * names once it has been cut down to letters and digits. */
#include "cli/autotune-db/export.h"

#include "base/error.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

static const char digits[] = "0123456789";

bool is_identifier(const char *text) {
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return false;
    return !strchr(digits, *text);
}

/* Whether C reads it as the number that it looks like: 010 would be 8. */
static bool is_number(const char *text) {
    enum { FITS_64_BITS = 18 };
    double number = 0;
    const char *start = text + (*text == '-');
    size_t whole = strspn(start, digits);
    if (!start[whole])
        return whole > 0 && whole <= FITS_64_BITS && (*start != '0' || whole == 1);
    return whole > 0 && text_to_real(text, &number);
}

/* Two question marks could start a trigraph. */
static void put_literal(FILE *out, const char *text) {
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (strchr("\"\\?", *at))
            fprintf(out, "\\%c", *at);
        else
            fprintf(out, *at < ' ' || *at > '~' ? "\\%03o" : "%c", *at);
    }
    fputc('"', out);
}

static void put_value(FILE *out, const char *text) {
    int truth = text_index((const char *[]){"False", "True", NULL}, text);
    if (truth >= 0)
        fprintf(out, "%d", truth);
    else if (is_number(text))
        fprintf(out, *text == '-' ? "(%s)" : "%s", text);
    else
        put_literal(out, text);
}

/* `used` has the names so far, since two knobs can come down to one. */
static json_t *put_name(FILE *out, const char *prefix, const char *knob, json_t *used) {
    char name[256];
    snprintf(name, sizeof name, "%.230s", knob);
    for (char *at = name; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_');
    size_t length = strlen(name);
    for (size_t twin = 2; json_object_get(used, name); twin++)
        snprintf(name + length, sizeof name - length, "_%zu", twin);
    fprintf(out, "#define %s%s ", prefix, name);
    return json_put(used, name, json_true());
}

autotune_status write_header(FILE *out, const json_t *entry, const char *prefix) {
    json_t *config = json_object_get(entry, "config");
    json_t *used = json_object();
    const char *knob = NULL;
    json_t *value = NULL;
    fprintf(out, "/* Written by autotune-db export: %.3fx the baseline's speed. */\n",
            json_number_at(entry, "speedup"));
    json_object_foreach(config, knob, value) {
        used = put_name(out, prefix, knob, used);
        put_value(out, json_text_at(config, knob));
        fputc('\n', out);
    }
    fputs("\n/* What it was tuned for. */\n", out);
    for (const char *const *key = (const char *[]){"signature", "device", NULL}; *key; key++) {
        used = put_name(out, prefix, *key, used);
        put_literal(out, json_text_at(entry, *key));
        fputc('\n', out);
    }
    autotune_status status = used ? AUTOTUNE_OK : OUT_OF_MEMORY("the header");
    json_decref(used);
    return status;
}
