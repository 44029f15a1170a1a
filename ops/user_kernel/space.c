/* space.c - a spec's knobs and conditions as a space to search. */
#include "ops/user_kernel/kernel.h"

#include "base/log.h"

#include <autotune/strategy.h>
#include <string.h>

enum { LONGEST_NAME = 512 };

static autotune_status prefix_name(const char *prefix, const t1_knob *knob,
                                   char name[LONGEST_NAME]) {
    return snprintf(name, LONGEST_NAME, "%s%s", prefix, knob->name) < LONGEST_NAME
               ? AUTOTUNE_OK
               : INVALID("the name of the knob '%.100s...' is too long", name);
}

static autotune_status declare_knob(const t1_knob *knob, const char *first, const char *prefix,
                                    autotune_space *space) {
    char name[LONGEST_NAME];
    char *list = NULL;
    size_t size = 0;
    TRY(prefix_name(prefix, knob, name));
    FILE *out = open_memstream(&list, &size);
    if (!out)
        return OUT_OF_MEMORY("a knob");
    first = first ? first : json_string_value(json_array_get(knob->values, 0));
    fputs(first, out);
    for (size_t i = 0; i < json_array_size(knob->values); i++)
        if (strcmp(json_string_value(json_array_get(knob->values, i)), first) != 0)
            fprintf(out, ",%s", json_string_value(json_array_get(knob->values, i)));
    autotune_status status =
        fclose(out) == 0 && list ? autotune_space_add(space, name, list) : OUT_OF_MEMORY("a knob");
    free(list);
    return status;
}

autotune_status user_space_declare(const t1_spec *spec, const json_t *first, const char *prefix,
                                   autotune_space *space) {
    for (const t1_knob *each = spec->knobs; each < spec->knobs + spec->knob_count; each++)
        TRY(declare_knob(each, json_string_value(json_object_get(first, each->name)), prefix,
                         space));
    for (size_t i = 0; i < json_array_size(spec->conditions); i++) {
        char *rule = NULL;
        autotune_status status = t1_translate_condition(
            spec, json_string_value(json_array_get(spec->conditions, i)), prefix, &rule);
        if (status == AUTOTUNE_OK)
            status = autotune_space_require(space, rule);
        free(rule);
        TRY(status);
    }
    return AUTOTUNE_OK;
}

autotune_status user_space_extract(const t1_spec *spec, const autotune_config *config,
                                   const char *prefix, json_t **own) {
    autotune_status status = AUTOTUNE_OK;
    *own = json_object();
    for (size_t k = 0; k < spec->knob_count && status == AUTOTUNE_OK; k++) {
        char name[LONGEST_NAME];
        status = prefix_name(prefix, &spec->knobs[k], name);
        const char *text = autotune_config_get(config, name);
        if (status == AUTOTUNE_OK && !text)
            status = INVALID("this configuration has no knob '%s'", name);
        else if (!(*own = json_put(*own, spec->knobs[k].name, json_string(text))))
            status = OUT_OF_MEMORY("a configuration");
    }
    if (status != AUTOTUNE_OK) {
        json_decref(*own);
        *own = NULL;
    }
    return status;
}

/* A strategy's first configuration is valid, and has the first values if they are. */
static autotune_status ask_for_valid(const t1_spec *spec, const char *pins, json_t **config) {
    autotune_strategy_options options = {.size = sizeof options, .name = "exhaustive", .pin = pins};
    autotune_space *space = autotune_space_new();
    autotune_strategy *strategy = NULL;
    const autotune_config *valid = NULL;
    autotune_status status =
        space ? user_space_declare(spec, NULL, "", space) : AUTOTUNE_ERROR_MEMORY;
    if (status == AUTOTUNE_OK)
        status = autotune_strategy_new(space, &options, &strategy);
    if (status == AUTOTUNE_OK)
        status = autotune_strategy_ask(strategy, &valid);
    if (status == AUTOTUNE_OK)
        status = user_space_extract(spec, valid, "", config);
    autotune_strategy_free(strategy);
    autotune_space_free(space);
    return status;
}

autotune_status user_space_find_default(const t1_spec *spec, json_t **config) {
    char *pins = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&pins, &size);
    if (!out)
        return OUT_OF_MEMORY("the defaults");
    for (const t1_knob *each = spec->knobs; each < spec->knobs + spec->knob_count; each++)
        if (each->preferred)
            fprintf(out, "%s=%s,", each->name, each->preferred);
    autotune_status status = fclose(out) == 0 && pins ? ask_for_valid(spec, pins, config)
                                                      : OUT_OF_MEMORY("the defaults");
    free(pins);
    if (status != AUTOTUNE_ERROR_INVALID || size == 0)
        return status;
    /* Kernel Tuner never reads them, so nothing has told the spec's author. */
    kept_error broken = {0};
    error_keep(&broken, status);
    TRY(ask_for_valid(spec, NULL, config));
    LOG_WARNING("%s: the first valid configuration stands in for the Defaults: %s", spec->path,
                broken.message);
    return AUTOTUNE_OK;
}
