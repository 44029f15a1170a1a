#include "command/job.h"

#include "base/error.h"
#include "base/log.h"
#include "command/quote.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789_"

/* The length of the NAME in a {NAME} that starts here, or 0. ${NAME} is a shell's. */
static size_t placeholder_at(const char *word, const char *at) {
    size_t length = *at == '{' && (at == word || at[-1] != '$') ? strspn(at + 1, NAME_LETTERS) : 0;
    return length && at[1 + length] == '}' ? length : 0;
}

/* The value for a {NAME} that starts here, or NULL. */
static const char *value_at(const char *word, const char *at, const json_t *config) {
    size_t length = placeholder_at(word, at);
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)config, knob, value) {
        if (length == strlen(knob) && !strncmp(at + 1, knob, length))
            return json_string_value(value);
    }
    return NULL;
}

static bool has_placeholder(const char *word, const char *knob) {
    for (const char *at = word; (at = strchr(at, '{')); at++)
        if (placeholder_at(word, at) == strlen(knob) && !strncmp(at + 1, knob, strlen(knob)))
            return true;
    return false;
}

static bool has_name(const char *text, const char *knob) {
    for (size_t length = 0; *text; text += length ? length : 1)
        if ((length = strspn(text, NAME_LETTERS)) == strlen(knob) && !strncmp(text, knob, length))
            return true;
    return false;
}

static void warn_of_unknown_knobs(const char *word, const json_t *baseline) {
    for (const char *at = word; (at = strchr(at, '{')); at++) {
        size_t length = placeholder_at(word, at);
        if (length && !isdigit((unsigned char)at[1]) && !value_at(word, at, baseline))
            LOG_WARNING("%.*s names no knob, so it is passed on as it is", (int)length + 2, at);
    }
}

autotune_status job_vet(const job *self, const json_t *baseline) {
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)baseline, knob, value) {
        if (knob[strspn(knob, NAME_LETTERS)] || isdigit((unsigned char)*knob))
            return INVALID("knob '%s' becomes a variable, so its name takes only letters, digits "
                           "and '_', and no digit first",
                           knob);
        if (self->build && has_placeholder(self->build, knob))
            return INVALID("no value is pasted into --build; write \"$%s\" for {%s}", knob, knob);
    }
    for (char *const *word = self->words; *word; word++)
        warn_of_unknown_knobs(*word, baseline);
    return AUTOTUNE_OK;
}

/* The build uses the knobs that its text names. If it names none, it is taken to use all that have
 * no other way in. */
static bool builds_with(const job *self, const json_t *baseline, const char *knob) {
    if (!self->build)
        return false;
    if (has_name(self->build, knob) || has_placeholder(self->words[0], knob))
        return true;
    const char *other = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)baseline, other, value) {
        if (has_name(self->build, other))
            return false;
    }
    for (char *const *word = self->words; *word; word++)
        if (has_placeholder(*word, knob))
            return false;
    return true;
}

bool job_builds_with_knobs(const job *self, const json_t *baseline) {
    bool has_knobs = false;
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)baseline, knob, value) {
        has_knobs |= builds_with(self, baseline, knob);
    }
    return has_knobs;
}

json_t *job_build_variables(const job *self, const json_t *baseline, const json_t *config) {
    json_t *variables = json_object();
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)baseline, knob, value) {
        json_t *own = builds_with(self, baseline, knob) ? json_object_get(config, knob) : value;
        variables = json_put(variables, knob, json_incref(own));
    }
    return variables;
}

static char *fill_in(const char *word, const json_t *config) {
    quotation text;
    FILE *out = quotation_begin(&text);
    if (!out)
        return NULL;
    for (const char *at = word; *at;) {
        const char *value = value_at(word, at, config);
        fwrite(value ? value : at, 1, value ? strlen(value) : 1, out);
        at += value ? placeholder_at(word, at) + 2 : 1;
    }
    return quotation_end(&text);
}

char **job_words(const job *self, const json_t *config) {
    size_t count = 0;
    while (self->words[count])
        count++;
    char **words = calloc(count + 1, sizeof *words);
    for (size_t i = 0; words && i < count; i++) {
        words[i] = fill_in(self->words[i], config);
        if (!words[i]) {
            job_free_words(words);
            return NULL;
        }
    }
    return words;
}

void job_free_words(char **words) {
    for (char **word = words; word && *word; word++)
        free(*word);
    free(words);
}

char *job_quote(char *const *words, const json_t *variables) {
    quotation text;
    FILE *out = words ? quotation_begin(&text) : NULL;
    if (!out)
        return NULL;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)variables, name, value) {
        fprintf(out, "%s=", name);
        quote_word(out, json_string_value(value));
        fputc(' ', out);
    }
    quote_command(out, words);
    return quotation_end(&text);
}
