#include "search/config.h"

#include "base/log.h"
#include "base/text.h"
#include "search/point.h"

const char *autotune_config_get(const autotune_config *config, const char *name) {
    if (!config || !name)
        return NULL;
    const char *text = json_string_value(json_object_get(config->values, name));
    if (text)
        return text;
    knob *found = NULL;
    autotune_space *space = (autotune_space *)config->space;
    /* A caller that got NULL would take one path under every configuration, so the search ends. */
    if (space_need_knob(space, name, &found) != AUTOTUNE_OK) {
        error_keep(&space->error, FAIL_WITHIN(AUTOTUNE_ERROR_INVALID, "%s", "autotune_config_get"));
        return NULL;
    }
    size_t k = (size_t)(found - space->knobs);
    if (config->values || config->point[k] == POINT_ABSENT)
        return NULL;
    return config->space->knobs[k].values[config->point[k]];
}

int64_t autotune_config_int(const autotune_config *config, const char *name) {
    static _Thread_local bool warned; /* `apply` runs hundreds of times */
    const char *text = autotune_config_get(config, name);
    int64_t integer = 0;
    if (text && text_to_integer(text, &integer))
        return integer;
    if (text)
        autotune_set_error("knob '%s' is '%s', which is not an integer", name, text);
    else
        autotune_set_error("this configuration has no knob '%s'", name ? name : "");
    if (!warned)
        LOG_WARNING("autotune_config_int: %s", autotune_last_error());
    warned = true;
    return 0;
}
