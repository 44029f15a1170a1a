/* t1_values.c - a knob's Values, which T1 writes as Python:
 *
 *     values:   sequence | items
 *     sequence: term + term + ...
 *     term:     [items] | (items) | [formula for NAME in sequence if formula]
 *               | range(items) | list(sequence) */
#include "formats/t1_reader.h"

#include "base/array.h"
#include "search/lexer.h"

#include <string.h>

enum { DEEPEST = 16 };

typedef struct reader {
    const t1_spec *spec;
    token next;
    int depth;
} reader;

static autotune_status read_sequence(reader *self, json_t *items);

static autotune_status advance(reader *self) {
    return lexer_read(self->next.start + self->next.length, &self->next);
}

static autotune_status expected(const reader *self, const char *what) {
    if (self->next.kind == TOKEN_END)
        return INVALID("expected %s, but the text ends", what);
    return INVALID("expected %s at '%.20s'", what, self->next.start);
}

static autotune_status skip(reader *self, const char *spelling) {
    return token_is(&self->next, spelling) ? advance(self) : expected(self, spelling);
}

static bool is_among(const token *at, const char *symbols) {
    return at->kind == TOKEN_SYMBOL && strchr(symbols, *at->start);
}

static autotune_status add_item(json_t *items, value item) {
    if (json_array_size(items) == T1_MOST_VALUES)
        return INVALID("there are more than %d values", T1_MOST_VALUES);
    json_t *made = item.kind == VALUE_TEXT      ? json_string(item.text)
                   : item.kind == VALUE_INTEGER ? json_integer(item.integer)
                                                : json_real(item.real);
    return json_array_append_new(items, made) == 0 ? AUTOTUNE_OK : OUT_OF_MEMORY("a knob");
}

static value value_of_item(const json_t *item) {
    if (json_is_string(item))
        return (value){.kind = VALUE_TEXT, .text = json_string_value(item)};
    return json_is_integer(item) ? value_of_integer(json_integer_value(item))
                                 : (value){.kind = VALUE_REAL, .real = json_real_value(item)};
}

/* Moves past one formula, and gives its text. */
static autotune_status cut_formula(reader *self, char **formula) {
    const char *start = self->next.start;
    for (int depth = 0; self->next.kind != TOKEN_END;) {
        if (depth == 0 && (is_among(&self->next, ",])") || token_is(&self->next, "for")))
            break;
        depth += is_among(&self->next, "[(") - is_among(&self->next, "])");
        TRY(advance(self));
    }
    if (self->next.start == start)
        return expected(self, "a value");
    *formula = strndup(start, (size_t)(self->next.start - start));
    return *formula ? AUTOTUNE_OK : OUT_OF_MEMORY("a knob");
}

static autotune_status add_result(const expression *formula, value variable, json_t *items) {
    value result;
    TRY(expression_evaluate(formula, &variable, &result));
    return add_item(items, result);
}

typedef struct comprehension {
    char *formula_text, *variable, *condition_text;
    expression formula, condition;
    json_t *source;
} comprehension;

/* One item, or with `for` all that it makes. */
static autotune_status read_comprehension(reader *self, comprehension *c, json_t *items) {
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): the caller frees all that `c` holds */
    TRY(cut_formula(self, &c->formula_text));
    if (!token_is(&self->next, "for")) {
        TRY(t1_parse_over(self->spec, c->formula_text, NULL, &c->formula));
        return add_result(&c->formula, (value){0}, items);
    }
    TRY(advance(self));
    if (self->next.kind != TOKEN_WORD)
        return expected(self, "a name");
    c->variable = strndup(self->next.start, self->next.length);
    c->source = json_array();
    if (!c->variable || !c->source)
        return OUT_OF_MEMORY("a knob");
    TRY(advance(self));
    TRY(skip(self, "in"));
    TRY(read_sequence(self, c->source));
    TRY(t1_parse_over(self->spec, c->formula_text, c->variable, &c->formula));
    if (token_is(&self->next, "if")) {
        TRY(advance(self));
        TRY(cut_formula(self, &c->condition_text));
        TRY(t1_parse_over(self->spec, c->condition_text, c->variable, &c->condition));
    }
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    for (size_t i = 0; i < json_array_size(c->source); i++) {
        value item = value_of_item(json_array_get(c->source, i));
        bool wanted = true;
        if (c->condition_text)
            TRY(expression_holds(&c->condition, &item, &wanted));
        if (wanted)
            TRY(add_result(&c->formula, item, items));
    }
    return AUTOTUNE_OK;
}

static autotune_status read_item(reader *self, json_t *items) {
    comprehension c = {0};
    autotune_status status = read_comprehension(self, &c, items);
    free(c.formula_text);
    free(c.variable);
    free(c.condition_text);
    expression_free(&c.formula);
    expression_free(&c.condition);
    json_decref(c.source);
    return status;
}

static autotune_status read_items(reader *self, json_t *items) {
    while (self->next.kind != TOKEN_END && !is_among(&self->next, "])")) {
        TRY(read_item(self, items));
        if (!token_is(&self->next, ","))
            break;
        TRY(advance(self));
    }
    return AUTOTUNE_OK;
}

static autotune_status add_range(const json_t *bounds, json_t *items) {
    size_t count = json_array_size(bounds);
    int64_t numbers[] = {0, 0, 1};
    if (count < 1 || count > COUNT_OF(numbers))
        return INVALID("range() takes one to three numbers");
    for (size_t i = 0; i < count; i++)
        if (!t1_as_integer(value_of_item(json_array_get(bounds, i)), &numbers[i + (count == 1)]))
            return INVALID("range() takes whole numbers");
    int64_t end = numbers[1];
    int64_t stride = numbers[2];
    if (stride == 0)
        return INVALID("range() cannot step by 0");
    for (int64_t at = numbers[0]; stride > 0 ? at < end : at > end;) {
        TRY(add_item(items, value_of_integer(at)));
        if (__builtin_add_overflow(at, stride, &at))
            break;
    }
    return AUTOTUNE_OK;
}

static autotune_status read_range(reader *self, json_t *items) {
    json_t *bounds = json_array();
    autotune_status status = bounds ? read_items(self, bounds) : OUT_OF_MEMORY("a knob");
    if (status == AUTOTUNE_OK)
        status = add_range(bounds, items);
    json_decref(bounds);
    return status;
}

static bool starts_term(const token *at) {
    return is_among(at, "[(") || token_is(at, "range") || token_is(at, "list");
}

static autotune_status read_term(reader *self, json_t *items) {
    token first = self->next;
    if (!starts_term(&first))
        return expected(self, "a list, such as [1, 2] or range(1, 3)");
    TRY(advance(self));
    if (first.kind == TOKEN_SYMBOL) {
        TRY(read_items(self, items));
        return skip(self, token_is(&first, "[") ? "]" : ")");
    }
    TRY(skip(self, "("));
    TRY(token_is(&first, "list") ? read_sequence(self, items) : read_range(self, items));
    return skip(self, ")");
}

static autotune_status read_sequence(reader *self, json_t *items) {
    if (++self->depth > DEEPEST)
        return INVALID("the lists nest more than %d deep", DEEPEST);
    TRY(read_term(self, items));
    while (token_is(&self->next, "+")) {
        TRY(advance(self));
        TRY(read_term(self, items));
    }
    self->depth--;
    return AUTOTUNE_OK;
}

autotune_status t1_list_values(const t1_spec *self, const char *text, json_t *items) {
    reader list = {.spec = self, .next.start = text};
    TRY(advance(&list));
    TRY(starts_term(&list.next) ? read_sequence(&list, items) : read_items(&list, items));
    return list.next.kind == TOKEN_END ? AUTOTUNE_OK : expected(&list, "the end of the list");
}
