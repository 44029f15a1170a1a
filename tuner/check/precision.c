#include "tuner/check/precision.h"

#include "base/array.h"

#include <ctype.h>
#include <string.h>

level level_of_type(autotune_type type) {
    if (type == AUTOTUNE_BF16)
        return LEVEL_BF16;
    return type == AUTOTUNE_F16 ? LEVEL_FP16 : LEVEL_FP32;
}

static bool has_word(const char *text, const char *word) {
    for (const char *at = text; (at = strcasestr(at, word)); at++)
        if ((at == text || !isalpha((unsigned char)at[-1])) &&
            !isalpha((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

/* The first that matches counts, so `amp_fp16` is fp16. */
static level level_of_text(const char *text, bool is_a_precision) {
    static const struct {
        const char *name;
        level precision;
        bool needs_context; /* it says nothing in a knob of another kind */
    } names[] = {{"fp8", LEVEL_FP8},      {"float8", LEVEL_FP8},  {"f8", LEVEL_FP8},
                 {"e4m3", LEVEL_FP8},     {"e4m3fn", LEVEL_FP8},  {"e5m2", LEVEL_FP8},
                 {"bf16", LEVEL_BF16},    {"bfloat", LEVEL_BF16}, {"fp16", LEVEL_FP16},
                 {"float16", LEVEL_FP16}, {"f16", LEVEL_FP16},    {"16", LEVEL_FP16, true},
                 {"half", LEVEL_FP16},    {"tf32", LEVEL_FP16},   {"tensorfloat", LEVEL_FP16},
                 {"amp", LEVEL_BF16},     {"mixed", LEVEL_BF16},  {"autocast", LEVEL_BF16}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (is_a_precision ? strcasestr(text, names[i].name) != NULL
                           : !names[i].needs_context && has_word(text, names[i].name))
            return names[i].precision;
    return LEVEL_FP32;
}

static bool is_on(const char *text) {
    return strcmp(text, "1") == 0 || strcasecmp(text, "on") == 0 || strcasecmp(text, "true") == 0 ||
           strcasecmp(text, "yes") == 0;
}

level level_of_knob(const char *knob, const char *value) {
    bool is_a_precision = strcasestr(knob, "precision") || strcasestr(knob, "dtype");
    return is_on(value) ? level_of_text(knob, false) : level_of_text(value, is_a_precision);
}

level level_of_config(const json_t *config) {
    level coarsest = LEVEL_FP32;
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)config, knob, value) {
        coarsest = level_coarser(coarsest, level_of_knob(knob, json_string_value(value)));
    }
    return coarsest;
}

/* Half a unit in the last place, except for fp32: another order of summation costs far more than
 * one rounding, and 2^-18 is what covered it on real networks. */
double level_nudge(level precision) {
    static const double sizes[LEVELS] = {0x1p-18, 0x1p-11, 0x1p-8, 0x1p-5, 0x1p-3};
    return sizes[precision];
}
