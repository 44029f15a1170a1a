/* check.c - autotune-db check */
#include "cli/cache.h"
#include "cli/output.h"
#include "cli/output_file.h"

#include "base/error.h"

#include <limits.h>
#include <unistd.h>

enum { OWN_OUTPUT };

/* Never a file that exists. */
static const char *choose_output(const arguments *given, const char *path, char *name,
                                 size_t size) {
    if (given->own[OWN_OUTPUT].text)
        return given->own[OWN_OUTPUT].text;
    snprintf(name, size, "%s.salvaged", path);
    for (int number = 2; number < 1000 && access(name, F_OK) == 0; number++)
        snprintf(name, size, "%s.salvaged-%d", path, number);
    return name;
}

static void print_findings(const json_t *found) {
    const json_t *problems = json_object_get(found, "problems");
    const json_t *salvaged = json_object_get(found, "salvaged");
    print_field("cache", "%s", json_text_at(found, "db"));
    if (json_array_size(problems) == 0)
        print_field("damage", "none");
    for (size_t i = 0; i < json_array_size(problems); i++)
        print_field(i ? "" : "damage", "%s", json_string_value(json_array_get(problems, i)));
    if (json_is_object(salvaged))
        print_field(
            "salvaged",
            "%.0f entries, %.0f trials, %.0f misses, %.0f hints and %.0f measurements, into %s",
            json_number_at(salvaged, "entries"), json_number_at(salvaged, "trials"),
            json_number_at(salvaged, "misses"), json_number_at(salvaged, "hints"),
            json_number_at(salvaged, "measurements"), json_text_at(salvaged, "db"));
}

static autotune_status report(const arguments *given, const char *path, json_t *problems) {
    char name[PATH_MAX];
    json_t *salvaged = NULL;
    kept_error failure = {0};
    const char *output = choose_output(given, path, name, sizeof name);
    bool damaged = json_array_size(problems) > 0;
    if (damaged && error_keep(&failure, db_salvage(path, output, &salvaged)) == AUTOTUNE_OK)
        salvaged = json_put(salvaged, "db", json_from_text(output));
    json_t *found = json_pack("{so sO so?}", "db", json_from_text(path), "problems", problems,
                              "salvaged", salvaged);
    if (given->flags[FLAG_JSON].text || !found)
        error_keep(&failure, print_json(found));
    else
        print_findings(found);
    json_decref(found);
    if (damaged)
        error_keep(&failure,
                   FAIL(AUTOTUNE_ERROR_IO, "%s is damaged; move %s into its place", path, output));
    return error_raise(&failure);
}

static autotune_status run(const arguments *given) {
    cache_view cache;
    json_t *problems = NULL;
    if (given->own[OWN_OUTPUT].text)
        TRY(output_spare_cache(given, given->own[OWN_OUTPUT].text));
    autotune_status status = cache_open(&cache, given);
    if (status == AUTOTUNE_OK && !cache.file)
        status = FAIL(AUTOTUNE_ERROR_IO, "%s: there is no cache there", cache.path);
    else if (status == AUTOTUNE_OK)
        status = db_find_damage(cache.file, &problems);
    else if (cache.path && db_is_corrupt(cache.path))
        problems = json_pack("[o]", json_from_text(autotune_last_error()));
    if (problems)
        status = report(given, cache.path, problems);
    json_decref(problems);
    cache_close(&cache);
    return status;
}

const command check_command = {
    .name = "check",
    .summary = "look for damage, and salvage what can be read",
    .details = "Reads every record of the cache. If there is damage, it copies what can be read\n"
               "into a new file, and exits with status 1. The cache itself is left as it is.",
    .example = "check --output rescued.db",
    .own = {[OWN_OUTPUT] = {"--output", "FILE", "for what is salvaged (default: beside the cache)",
                            TEXT}},
    .run = run,
};
