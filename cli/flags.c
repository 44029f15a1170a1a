#include "cli/flags.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "search/strategy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum value_kind {
    SWITCH,
    TEXT,
    COUNT,
    SECONDS,
    BYTES,
    DEVICE,
    STRATEGY,
    SETTING,
    PRIOR
} value_kind;

static const struct {
    const char *name, *placeholder, *help;
    value_kind kind;
    int64_t least, most;
} table[FLAGS] = {
    [FLAG_DATA] = {"--data", "DIR", "IDX images and labels, gzipped or not (default: random)",
                   TEXT},
    [FLAG_EPOCHS] = {"--epochs", "N", "passes over the data (default: 1)", COUNT, 1, 1000000},
    [FLAG_STEPS] = {"--steps", "N", "updates instead (default without --data: 100)", COUNT, 1,
                    INT32_MAX},
    [FLAG_TRIALS] = {"--trials", "N", "rows to try (default: 100)", COUNT, 1, INT64_MAX},
    [FLAG_SEED] = {"--seed", "N", "of all that is random (default: 0)", COUNT, 0, INT64_MAX},
    [FLAG_NO_TUNE] = {"--no-tune", "", "run the baseline, and leave the cache alone", SWITCH},
    [FLAG_SECONDS] = {"--seconds", "SECONDS", "how long to measure (default: 5)", SECONDS},
    [FLAG_DEVICE] = {"--device", "DEVICE", "cpu or cuda[:N] (default: the most capable)", DEVICE},
    [FLAG_BATCH] = {"--batch", "N", "samples a step (default: the model's)", COUNT, 1, INT32_MAX},
    [FLAG_THREADS] = {"--threads", "N", "CPU threads (default: all usable cores)", COUNT, 1, 256},
    [FLAG_BUDGET] = {"--budget", "SECONDS", "for the search (default: $AUTOTUNE_BUDGET, or 60)",
                     SECONDS},
    [FLAG_MEMORY_LIMIT] = {"--memory-limit", "SIZE", "reject what needs more, such as 512M or 20G",
                           BYTES},
    [FLAG_STRATEGY] = {"--strategy", "NAME",
                       "auto (default), exhaustive, random, local, genetic or surrogate", STRATEGY},
    [FLAG_PRIOR] = {"--prior", "FILE", "the same space, recorded elsewhere; may be repeated",
                    PRIOR},
    [FLAG_PIN] = {"--pin", "KNOB=VALUE", "fix a knob; may be repeated", SETTING},
    [FLAG_BAN] = {"--ban", "KNOB=VALUE", "never use a value; may be repeated", SETTING},
    [FLAG_ALL] = {"--all", "", "also list single ops and unfinished searches", SWITCH},
    [FLAG_MISSES] = {"--misses", "", "list what AUTOTUNE_MODE=record found untuned", SWITCH},
    [FLAG_OUTPUT] = {"--output", "FILE", "for what is salvaged (default: beside the cache)", TEXT},
    [FLAG_DB] = {"--db", "FILE", "the cache (default: $AUTOTUNE_DB, or ~/.cache/autotune/cache.db)",
                 TEXT},
    [FLAG_JSON] = {"--json", "", "print JSON", SWITCH},
    [FLAG_HELP] = {"--help", "", "print this help", SWITCH},
};

const char *flag_name(flag which) {
    return table[which].name;
}

void flags_print_help(unsigned mask) {
    for (flag each = 0; each < FLAGS; each++)
        if (mask & 1U << each)
            printf("  %s %-*s %s\n", table[each].name, 19 - (int)strlen(table[each].name),
                   table[each].placeholder, table[each].help);
}

static bool is_device(const char *text) {
    int64_t ordinal = 0;
    return strcmp(text, "cpu") == 0 || strcmp(text, "cuda") == 0 ||
           (strncmp(text, "cuda:", 5) == 0 && text_to_integer(text + 5, &ordinal) && ordinal >= 0);
}

static autotune_status add_setting(arguments *into, flag which, const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1] || (which == FLAG_BAN && strpbrk(text, ",!")))
        return INVALID("%s takes KNOB=VALUE, not '%s'", table[which].name, text);
    char *joined = NULL;
    if (asprintf(&joined, "%s%s%.*s%s%s", into->pins ? into->pins : "", into->pins ? "," : "",
                 (int)(equals - text), text, which == FLAG_BAN ? "!" : "", equals) < 0)
        return OUT_OF_MEMORY("the pins");
    free(into->pins);
    into->pins = joined;
    return AUTOTUNE_OK;
}

static autotune_status add_prior(arguments *into, const char *path) {
    if (into->prior_count == MOST_PRIORS)
        return INVALID("--prior may be given at most %d times", MOST_PRIORS);
    const char **slot = ARRAY_PUSH(into->priors, into->prior_count);
    if (!slot)
        return OUT_OF_MEMORY("the priors");
    *slot = path;
    return AUTOTUNE_OK;
}

static autotune_status convert(arguments *into, flag which, const char *text) {
    flag_value *given = &into->flags[which];
    const strategy_kind *kind = NULL;
    const char *name = table[which].name;
    given->text = text;
    switch (table[which].kind) {
    case COUNT:
        if (!text_to_integer(text, &given->count) || given->count < table[which].least ||
            given->count > table[which].most)
            return INVALID("%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                           name, table[which].least, table[which].most, text);
        return AUTOTUNE_OK;
    case SECONDS:
        return text_to_real(text, &given->seconds) && given->seconds > 0
                   ? AUTOTUNE_OK
                   : INVALID("%s takes a positive number of seconds, not '%s'", name, text);
    case BYTES:
        return text_to_bytes(text, &given->bytes)
                   ? AUTOTUNE_OK
                   : INVALID("%s takes a size such as 512M or 1.5G, not '%s'", name, text);
    case STRATEGY:
        return strategy_find(text, &kind);
    case PRIOR:
        return add_prior(into, text);
    case DEVICE:
        return is_device(text) ? AUTOTUNE_OK
                               : INVALID("%s takes cpu or cuda[:N], not '%s'", name, text);
    case SETTING:
        return add_setting(into, which, text);
    default:
        return AUTOTUNE_OK;
    }
}

autotune_status flags_read(arguments *into, int argc, char **argv, int *position) {
    const char *word = strcmp(argv[*position], "-h") == 0 ? "--help" : argv[*position];
    size_t length = strcspn(word, "=");
    flag which = 0;
    while (which < FLAGS &&
           (strlen(table[which].name) != length || strncmp(table[which].name, word, length) != 0))
        which++;
    if (which == FLAGS)
        return INVALID("unknown option '%.*s'", (int)length, word);
    const char *text = word[length] ? word + length + 1 : NULL;
    if (table[which].kind == SWITCH)
        return text ? INVALID("%s takes no value", table[which].name) : convert(into, which, "");
    if (!text && *position + 1 < argc && strncmp(argv[*position + 1], "--", 2) != 0)
        text = argv[++*position];
    if (!text || !*text)
        return INVALID("%s needs a value: %s", table[which].name, table[which].placeholder);
    return convert(into, which, text);
}
