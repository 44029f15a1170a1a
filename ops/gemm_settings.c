#include "ops/gemm_settings.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_GPU_ALGORITHMS = 8, ALL_ALGORITHMS = 32 };

/* A trainer waits for each shape, and has many. */
static const double usual_budget_seconds = 5;
static const double usual_total_seconds = 600;

autotune_status gemm_read_tolerance(const char *source, const char *text, autotune_options *into) {
    char copy[80];
    bool fits = snprintf(copy, sizeof copy, "%s", text) < (int)sizeof copy;
    char *rtol = text_trim(copy);
    char *atol = strsep(&rtol, "_");
    into->atol = into->rtol = 0;
    into->skip_check = strcasecmp(atol, "off") == 0 || strcmp(atol, "0") == 0;
    if (fits && !rtol && (into->skip_check || strcasecmp(atol, "on") == 0 || !strcmp(atol, "1")))
        return AUTOTUNE_OK;
    into->skip_check = false;
    if (fits && rtol && text_to_real(atol, &into->atol) && text_to_real(rtol, &into->rtol) &&
        into->atol >= 0 && into->rtol >= 0 && into->atol + into->rtol > 0)
        return AUTOTUNE_OK;
    return INVALID("%s is '%.80s'; use on, off, or ATOL_RTOL such as 1e-5_1e-3, not both 0", source,
                   text);
}

/* TunableOp counts in MiB, so a bare number could be meant either way. */
autotune_status gemm_read_rotation(const char *source, const char *text, int64_t *bytes) {
    uint64_t size = 0;
    if (strcmp(text, "0") != 0 && !(strpbrk(text, "bBkKmMgGtT") && text_to_bytes(text, &size)))
        return INVALID("%s is '%.80s'; use a size with its unit, such as 256M, or 0 for none",
                       source, text);
    *bytes = size ? (int64_t)size : -1;
    return AUTOTUNE_OK;
}

static autotune_status read_check(autotune_options *search, const char *given) {
    static const char variable[] = "AUTOTUNE_GEMM_TOLERANCE";
    if (given)
        return gemm_read_tolerance("options.tolerance", given, search);
    if (search->atol != 0 || search->rtol != 0 || search->skip_check ||
        !text_from_environment(variable))
        return AUTOTUNE_OK;
    return gemm_read_tolerance(variable, text_from_environment(variable), search);
}

static autotune_status read_algorithms(size_t *algorithms, int given, bool on_gpu) {
    const char *text = text_from_environment("AUTOTUNE_GEMM_ALGORITHMS");
    int64_t count = given;
    if (given < 0)
        return INVALID("options.algorithms is %d; it must be above 0", given);
    if (!given && text && (!text_to_integer(text, &count) || count < 1))
        return INVALID("AUTOTUNE_GEMM_ALGORITHMS is '%s'; it must be a whole number above 0", text);
    if (count == 0)
        count = on_gpu ? USUAL_GPU_ALGORITHMS : ALL_ALGORITHMS;
    *algorithms = (size_t)(count < ALL_ALGORITHMS ? count : ALL_ALGORITHMS);
    return AUTOTUNE_OK;
}

static autotune_status read_rotating_bytes(size_t *bytes, int64_t given, size_t cache_size) {
    static const char variable[] = "AUTOTUNE_GEMM_ROTATING";
    if (!given && text_from_environment(variable))
        TRY(gemm_read_rotation(variable, text_from_environment(variable), &given));
    *bytes = given ? (size_t)(given > 0 ? given : 0) : 2 * cache_size;
    return AUTOTUNE_OK;
}

/* A value that is wrong stays 0, for autotune_search() to refuse. */
static void read_number(double *number, const char *variable, double usual) {
    const char *text = text_from_environment(variable);
    if (*number == 0 && !text)
        *number = usual;
    else if (*number == 0 && !(text_to_real(text, number) && *number > 0))
        *number = 0;
}

static autotune_status read_search(autotune_options *search, const autotune_options *given) {
    autotune_options theirs;
    TRY(sized_read(&theirs, sizeof theirs, given, "autotune_options"));
    *search = theirs;
    search->size = sizeof *search;
    search->db = theirs.db ? strdup(theirs.db) : NULL;
    /* The environment's pins, strategy and memory limit speak of a trainer's step. */
    search->pin = strdup(theirs.pin ? theirs.pin : "");
    search->strategy = strdup(theirs.strategy ? theirs.strategy : "auto");
    search->memory_limit_bytes = UINT64_MAX;
    read_number(&search->budget_seconds, "AUTOTUNE_BUDGET", usual_budget_seconds);
    read_number(&search->total_budget_seconds, "AUTOTUNE_TOTAL_BUDGET",
                fmax(usual_total_seconds, 10 * search->budget_seconds));
    bool copied = search->pin && search->strategy && (search->db || !theirs.db);
    return copied ? AUTOTUNE_OK : OUT_OF_MEMORY("the options");
}

autotune_status gemm_settings_read(gemm_settings *self, const autotune_gemm_options *given,
                                   const gemm_site *site) {
    *self = (gemm_settings){0};
    TRY(read_search(&self->search, given->search));
    TRY(gemm_settings_set_mode(self, self->search.mode));
    TRY(read_check(&self->search, given->tolerance));
    TRY(read_algorithms(&self->algorithms, given->algorithms,
                        site->engine.backend->is_accelerator));
    return read_rotating_bytes(&self->rotating_bytes, given->rotating_bytes, site->cache_size);
}

void gemm_settings_free(gemm_settings *self) {
    free((void *)self->search.db);
    free((void *)self->search.pin);
    free((void *)self->search.strategy);
}

autotune_status gemm_settings_set_mode(gemm_settings *self, autotune_mode mode) {
    if ((unsigned)mode > AUTOTUNE_MODE_OFF)
        return INVALID("the mode is %d, which is no autotune_mode", (int)mode);
    self->search.mode = mode;
    return AUTOTUNE_OK;
}

static json_t *limit_to_json(double limit, const char *variable) {
    read_number(&limit, variable, 0);
    return limit > 0 ? json_from_number(limit) : json_null();
}

json_t *gemm_settings_to_json(const gemm_settings *self) {
    static const char *const modes[] = {NULL, "auto", "cache-only", "record", "retune", "off"};
    const autotune_options *search = &self->search;
    const char *mode = search->mode ? modes[search->mode] : text_from_environment("AUTOTUNE_MODE");
    bool has_tolerance = search->atol > 0 || search->rtol > 0;
    return json_pack(
        "{so so so so so sI sI sb so so}", "mode", json_from_text(mode ? mode : "auto"), "db",
        json_from_text(search->db ? search->db : text_from_environment("AUTOTUNE_DB")), "budget_s",
        json_from_number(search->budget_seconds), "candidate_s",
        limit_to_json(search->candidate_seconds, "AUTOTUNE_CANDIDATE_SECONDS"), "candidate_steps",
        limit_to_json((double)search->candidate_steps, "AUTOTUNE_CANDIDATE_STEPS"), "algorithms",
        (json_int_t)self->algorithms, "rotating_bytes", (json_int_t)self->rotating_bytes, "checked",
        !search->skip_check, "atol", json_from_number(has_tolerance ? search->atol : NAN), "rtol",
        json_from_number(has_tolerance ? search->rtol : NAN));
}
