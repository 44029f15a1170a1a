#include "tuner/settings.h"

#include "base/error.h"
#include "base/log.h"
#include "base/sized.h"
#include "base/text.h"
#include "search/strategy.h"

#include <math.h>

static autotune_status read_seconds(double *seconds, const char *option, const char *variable) {
    if (!(*seconds >= 0) || isinf(*seconds))
        return INVALID("options.%s is %g; it must be a positive number", option, *seconds);
    if (*seconds > 0)
        return AUTOTUNE_OK;
    const char *text = text_from_environment(variable);
    if (text && (!text_to_real(text, seconds) || *seconds <= 0))
        return INVALID("%s is '%s'; it must be a positive number of seconds", variable, text);
    return AUTOTUNE_OK;
}

static autotune_status read_candidate_steps(uint64_t *steps) {
    const char *text = text_from_environment("AUTOTUNE_CANDIDATE_STEPS");
    int64_t count = 0;
    if (*steps || !text)
        return AUTOTUNE_OK;
    if (!text_to_integer(text, &count) || count < 1)
        return INVALID("AUTOTUNE_CANDIDATE_STEPS is '%s'; it must be a whole number above 0", text);
    *steps = (uint64_t)count;
    return AUTOTUNE_OK;
}

static autotune_status read_mode(autotune_mode *mode) {
    static const char *const names[] = {"auto", "cache-only", "record", "retune", "off", NULL};
    if ((unsigned)*mode > AUTOTUNE_MODE_OFF)
        return INVALID("options.mode is %d, which is no autotune_mode", (int)*mode);
    if (*mode != AUTOTUNE_MODE_DEFAULT)
        return AUTOTUNE_OK;
    const char *text = text_from_environment("AUTOTUNE_MODE");
    int index = text ? text_index(names, text) : 0;
    if (index < 0)
        return INVALID("AUTOTUNE_MODE is '%s'; use auto, cache-only, record, retune or off", text);
    *mode = (autotune_mode)(AUTOTUNE_MODE_AUTO + index);
    return AUTOTUNE_OK;
}

/* What speaks of the outer search's space and step, and so not of a nested one's. */
static autotune_status read_outermost(autotune_options *settings) {
    if (!settings->pin)
        settings->pin = text_from_environment("AUTOTUNE_PIN");
    const char *name = text_from_environment("AUTOTUNE_STRATEGY");
    const strategy_kind *kind = NULL;
    if (!settings->strategy && strategy_find(name, &kind) != AUTOTUNE_OK)
        return FAIL_WITHIN(AUTOTUNE_ERROR_INVALID, "%s", "AUTOTUNE_STRATEGY");
    if (!settings->strategy)
        settings->strategy = name;
    const char *limit = text_from_environment("AUTOTUNE_MEMORY_LIMIT");
    if (!settings->memory_limit_bytes && limit &&
        !text_to_bytes(limit, &settings->memory_limit_bytes))
        return INVALID("AUTOTUNE_MEMORY_LIMIT is '%s'; it must be a size such as 512M or 1.5G",
                       limit);
    return AUTOTUNE_OK;
}

static void inherit(autotune_options *settings, const autotune_options *enclosing) {
    if (settings->budget_seconds == 0)
        settings->budget_seconds = enclosing->budget_seconds;
    if (settings->trial_timeout_seconds == 0)
        settings->trial_timeout_seconds = enclosing->trial_timeout_seconds;
    if (!settings->db)
        settings->db = enclosing->db;
    if (settings->mode == AUTOTUNE_MODE_DEFAULT)
        settings->mode = enclosing->mode;
}

autotune_status settings_read(autotune_options *settings, const autotune_options *given,
                              const autotune_options *enclosing) {
    TRY(sized_read(settings, sizeof *settings, given, "autotune_options"));
    TRY(log_validate());
    if (enclosing)
        inherit(settings, enclosing);
    else
        TRY(read_outermost(settings));
    if (settings->memory_limit_bytes > INT64_MAX) /* UINT64_MAX, as a way to say "none" */
        settings->memory_limit_bytes = 0;
    if (!(settings->atol >= 0 && settings->rtol >= 0))
        return INVALID("options.atol and options.rtol are %g and %g; they must be 0 or more",
                       settings->atol, settings->rtol);
    TRY(read_seconds(&settings->budget_seconds, "budget_seconds", "AUTOTUNE_BUDGET"));
    TRY(read_seconds(&settings->trial_timeout_seconds, "trial_timeout_seconds",
                     "AUTOTUNE_TRIAL_TIMEOUT"));
    TRY(read_seconds(&settings->total_budget_seconds, "total_budget_seconds",
                     "AUTOTUNE_TOTAL_BUDGET"));
    TRY(read_seconds(&settings->candidate_seconds, "candidate_seconds",
                     "AUTOTUNE_CANDIDATE_SECONDS"));
    TRY(read_candidate_steps(&settings->candidate_steps));
    return read_mode(&settings->mode);
}
