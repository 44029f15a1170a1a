/* t1_formula.c - a spec's formulas. They are Python, in which a knob also stands for the list of
 * its values, and ProblemSize is a list. Those two are written out before a formula is parsed. */
#include "formats/t1_reader.h"

#include "base/text.h"
#include "search/lexer.h"

#include <math.h>
#include <string.h>

typedef struct translation {
    const t1_spec *spec;
    const char *prefix;   /* NULL where knobs have no value yet */
    const char *variable; /* hides a knob of its name; or NULL */
    bool keeps_text;      /* a knob of text is never a number */
    FILE *out;
} translation;

static const t1_knob *find_knob(const t1_spec *spec, const token *name) {
    for (size_t k = 0; k < spec->knob_count; k++)
        if (token_is(name, spec->knobs[k].name))
            return &spec->knobs[k];
    return NULL;
}

/* Whether `open`, one token and `close` follow `at`. If so, `at` moves to the last of them. */
static bool read_enclosed(token *at, const char *open, const char *close, token *inner) {
    token next;
    if (lexer_read(at->start + at->length, &next) != AUTOTUNE_OK || !token_is(&next, open) ||
        lexer_read(next.start + next.length, inner) != AUTOTUNE_OK ||
        lexer_read(inner->start + inner->length, &next) != AUTOTUNE_OK || !token_is(&next, close))
        return false;
    *at = next;
    return true;
}

static autotune_status write_extreme(const translation *self, const t1_knob *of, operation beats) {
    const char *best = NULL;
    for (size_t i = 0; i < json_array_size(of->values); i++) {
        const char *text = json_string_value(json_array_get(of->values, i));
        value better = value_of_integer(1);
        if (value_of_knob(text).kind == VALUE_TEXT)
            return INVALID("the values of %s are not numbers", of->name);
        if (best)
            TRY(value_operate(beats, value_of_knob(text), value_of_knob(best), &better));
        best = better.integer ? text : best;
    }
    fprintf(self->out, "(%s)", best ? best : "");
    return AUTOTUNE_OK;
}

/* `earlier` has the numbers that the knob's other values read as. */
static autotune_status write_as_text(const translation *self, const t1_knob *named,
                                     const char *text, json_t *earlier) {
    value number = value_of_knob(text);
    char key[32] = "";
    if (number.kind == VALUE_TEXT)
        return AUTOTUNE_OK;
    text_append(key, sizeof key, "%a", number.real + 0.0);
    if (json_object_get(earlier, key))
        return INVALID("the values '%.40s' and '%.40s' of %s read as one number, so a condition "
                       "cannot tell them apart",
                       json_text_at(earlier, key), text, named->name);
    fprintf(self->out, "%s%s%s == %s and '%s' or ", json_object_size(earlier) ? "" : "(",
            self->prefix, named->name, text, text);
    return json_object_set_new(earlier, key, json_string(text)) == 0 ? AUTOTUNE_OK
                                                                     : OUT_OF_MEMORY("a formula");
}

/* A space has no types, and takes whatever reads as a number for one. So the formula turns those
 * back: (KNOB == 8 and '8' or KNOB). */
static autotune_status write_text_knob(const translation *self, const t1_knob *named) {
    json_t *numbers = json_object();
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < json_array_size(named->values) && status == AUTOTUNE_OK; i++)
        status = write_as_text(self, named, json_string_value(json_array_get(named->values, i)),
                               numbers);
    fprintf(self->out, "%s%s%s", self->prefix, named->name, json_object_size(numbers) ? ")" : "");
    json_decref(numbers);
    return status;
}

static autotune_status write_knob(const translation *self, const t1_knob *named) {
    if (self->keeps_text && named->is_text)
        return write_text_knob(self, named);
    if (self->prefix) {
        fprintf(self->out, "%s%s", self->prefix, named->name);
        return AUTOTUNE_OK;
    }
    if (json_array_size(named->values) == 1)
        return write_extreme(self, named, OP_LESS);
    return INVALID("%s has several values, and this needs one: write max(%s)", named->name,
                   named->name);
}

static autotune_status write_formula(const translation *self, const char *formula, bool nested);

static autotune_status write_problem_size(const translation *self, token *at) {
    const json_t *sizes = self->spec->problem_size;
    token index = {.kind = TOKEN_NUMBER, .number = value_of_integer(0)};
    bool indexed = read_enclosed(at, "[", "]", &index);
    if (!indexed)
        index.number = value_of_integer(json_array_size(sizes) == 1 ? 0 : -1);
    const json_t *size = json_array_get(sizes, (size_t)index.number.integer);
    if (!size || (indexed && (index.kind != TOKEN_NUMBER || index.number.kind != VALUE_INTEGER)))
        return INVALID("ProblemSize has %zu numbers; write ProblemSize[N], counting from 0",
                       json_array_size(sizes));
    fputc('(', self->out);
    TRY(write_formula(self, json_string_value(size), true));
    fputc(')', self->out);
    return AUTOTUNE_OK;
}

static autotune_status write_token(const translation *self, token *at, bool nested) {
    bool hidden = self->variable && token_is(at, self->variable);
    const t1_knob *named = hidden ? NULL : find_knob(self->spec, at);
    if (named)
        return write_knob(self, named);
    if (token_is(at, "ProblemSize") && !nested)
        return write_problem_size(self, at);
    token last = *at;
    token inner;
    if ((token_is(at, "max") || token_is(at, "min")) && read_enclosed(&last, "(", ")", &inner) &&
        (named = find_knob(self->spec, &inner))) {
        operation beats = token_is(at, "max") ? OP_GREATER : OP_LESS;
        *at = last;
        return write_extreme(self, named, beats);
    }
    last = *at;
    if (self->keeps_text && token_is(at, "int") && read_enclosed(&last, "(", ")", &inner) &&
        (named = find_knob(self->spec, &inner))) {
        *at = last;
        fprintf(self->out, "int(%s%s)", self->prefix, named->name);
    } else if (token_is(at, "true") || token_is(at, "false"))
        fputc(token_is(at, "true") ? '1' : '0', self->out);
    else
        fwrite(at->start, 1, at->length, self->out);
    return AUTOTUNE_OK;
}

static autotune_status write_formula(const translation *self, const char *formula, bool nested) {
    for (token at;; formula = at.start + at.length) {
        TRY(lexer_read(formula, &at));
        if (at.kind == TOKEN_END)
            return AUTOTUNE_OK;
        if (ftell(self->out) > EXPRESSION_LONGEST)
            return INVALID("longer than %d characters", EXPRESSION_LONGEST);
        fwrite(formula, 1, (size_t)(at.start - formula), self->out);
        TRY(write_token(self, &at, nested));
    }
}

static autotune_status blame(autotune_status status, const char *formula) {
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "\"%.200s\"", formula);
}

static autotune_status translate(translation self, const char *formula, char **text) {
    size_t size = 0;
    *text = NULL;
    self.out = open_memstream(text, &size);
    if (!self.out)
        return OUT_OF_MEMORY("a formula");
    autotune_status status = blame(write_formula(&self, formula, false), formula);
    if ((fclose(self.out) != 0 || !*text) && status == AUTOTUNE_OK)
        status = OUT_OF_MEMORY("a formula");
    return status;
}

autotune_status t1_translate_condition(const t1_spec *self, const char *formula, const char *prefix,
                                       char **text) {
    return translate((translation){self, prefix, .keeps_text = true}, formula, text);
}

static autotune_status bind_names(const translation *self, expression *parsed) {
    for (size_t i = 0; i < parsed->node_count; i++) {
        expression_node *node = &parsed->nodes[i];
        if (node->kind != NODE_NAME || (self->variable && strcmp(node->text, self->variable) == 0))
            continue;
        const t1_knob *named =
            find_knob(self->spec, &(token){TOKEN_WORD, node->text, strlen(node->text)});
        if (!named)
            return INVALID("'%.100s' is not among the TuningParameters", node->text);
        node->knob = (int)(named - self->spec->knobs);
    }
    return AUTOTUNE_OK;
}

static autotune_status parse(translation self, const char *formula, expression *parsed) {
    char *text = NULL;
    *parsed = (expression){0};
    autotune_status status = translate(self, formula, &text);
    if (status == AUTOTUNE_OK)
        status = blame(expression_parse(parsed, text), text);
    free(text);
    TRY(status);
    return blame(bind_names(&self, parsed), formula);
}

static bool quotes_a_number(const char *formula) {
    char text[64];
    for (token at; lexer_read(formula, &at) == AUTOTUNE_OK && at.kind != TOKEN_END;
         formula = at.start + at.length) {
        if (at.kind != TOKEN_STRING)
            continue;
        snprintf(text, sizeof text, "%.*s", (int)at.length - 2, at.start + 1);
        if (value_of_knob(text).kind != VALUE_TEXT)
            return true;
    }
    return false;
}

/* Kernel Tuner pastes a knob's text into a launch's formula, where '64' is then a number. It stays
 * text only in a formula that would compare it with such text. */
autotune_status t1_parse_over_knobs(const t1_spec *self, const char *formula, expression *parsed) {
    return parse((translation){self, "", .keeps_text = quotes_a_number(formula)}, formula, parsed);
}

autotune_status t1_parse_over(const t1_spec *self, const char *formula, const char *variable,
                              expression *parsed) {
    return parse((translation){self, NULL, variable}, formula, parsed);
}

/* With as few digits as give the same number back. */
static char *number_to_text(const json_t *number) {
    for (int digits = 15;; digits++) {
        char *text = json_to_text(number, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        if (!text || !json_is_real(number) || digits == 17 ||
            value_of_knob(text).real == json_real_value(number))
            return text;
        free(text);
    }
}

autotune_status t1_formula_text(t1_spec *self, const json_t *given, const char **text) {
    if (json_is_string(given))
        return t1_print(self, text, "%s", json_string_value(given));
    if (json_is_boolean(given))
        return t1_print(self, text, "%d", json_is_true(given));
    if (!json_is_number(given))
        return INVALID("it must be a number, or text in quotes");
    char *digits = number_to_text(given);
    autotune_status status = digits ? t1_print(self, text, "%s", digits) : OUT_OF_MEMORY("a spec");
    free(digits);
    return status;
}

bool t1_as_integer(value number, int64_t *integer) {
    bool whole = number.kind == VALUE_REAL && fabs(number.real) < 0x1p63 &&
                 number.real == floor(number.real);
    *integer = whole ? (int64_t)number.real : number.integer;
    return whole || number.kind == VALUE_INTEGER;
}
