/* step_parts.c - where the winner's step goes: from its trace, or else from its parts' times. */
#include "cli/autotune-db/explanation.h"

#include "base/error.h"

static json_t *add_part(json_t *parts, const char *name, const char *kind, double ms,
                        double whole_ms, const json_t *launches) {
    return json_push(parts, json_pack("{ss ss so so sO?}", "name", name, "kind", kind, "ms",
                                      json_from_number(ms), "share",
                                      json_from_number(ms / whole_ms), "launches", launches));
}

static json_t *add_traced(json_t *parts, const json_t *profile) {
    const json_t *kernels = json_object_get(profile, "kernels");
    double span_ms = json_number_at(profile, "span_ms");
    double busy_ms = json_number_at(profile, "busy_ms");
    double copying_ms = busy_ms;
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        copying_ms -= json_number_at(kernel, "ms");
        parts =
            add_part(parts, json_text_at(kernel, "name"), "kernel", json_number_at(kernel, "ms"),
                     span_ms, json_object_get(kernel, "launches"));
    }
    if (copying_ms > 1e-4 * span_ms)
        parts = add_part(parts, "(copies and fills)", "transfers", copying_ms, span_ms, NULL);
    if (span_ms - busy_ms > 1e-4 * span_ms)
        parts =
            add_part(parts, "(idle between launches)", "idle", span_ms - busy_ms, span_ms, NULL);
    return parts;
}

static json_t *add_ops(json_t *parts, const json_t *findings, double step_ms) {
    const char *knob = NULL;
    json_t *found = NULL;
    json_object_foreach((json_t *)findings, knob, found) {
        parts = add_part(parts, knob, "op", json_number_at(found, "ms"), step_ms, NULL);
    }
    return parts;
}

static int longest_first(const json_t *a, const json_t *b) {
    double gap = json_number_at(b, "ms") - json_number_at(a, "ms");
    return (gap > 0) - (gap < 0);
}

autotune_status explain_step(json_t *entry, const json_t *trials, const json_t *findings) {
    const json_t *profile = NULL;
    for (size_t i = 0; i < json_array_size(trials); i++)
        if (json_text_is(json_array_get(trials, i), "status", "winner"))
            profile = json_object_get(json_array_get(trials, i), "profile");
    json_t *parts = json_array();
    if (json_array_size(json_object_get(profile, "kernels")))
        parts = add_traced(parts, profile);
    else
        parts = add_ops(parts, findings, json_number_at(entry, "best_ms"));
    bool is_done =
        json_sort(parts, longest_first) && json_object_set(entry, "step_parts", parts) == 0;
    json_decref(parts);
    return is_done ? AUTOTUNE_OK : OUT_OF_MEMORY("the step's parts");
}
