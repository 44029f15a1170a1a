#include "tuner/config.h"

#include "base/log.h"
#include "base/text.h"

const char *autotune_config_get(const autotune_config *config, const char *knob) {
    return config && knob ? json_string_value(json_object_get(config->values, knob)) : NULL;
}

int64_t autotune_config_int(const autotune_config *config, const char *knob) {
    static _Thread_local bool warned; /* `apply` runs hundreds of times */
    const char *text = autotune_config_get(config, knob);
    int64_t integer = 0;
    if (text && text_to_integer(text, &integer))
        return integer;
    if (text)
        autotune_set_error("knob '%s' is '%s', which is not an integer", knob, text);
    else
        autotune_set_error("this configuration has no knob '%s'", knob ? knob : "");
    if (!warned)
        LOG_WARNING("autotune_config_int: %s", autotune_last_error());
    warned = true;
    return 0;
}
