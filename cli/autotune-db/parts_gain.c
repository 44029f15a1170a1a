/* parts_gain.c - what the winner gained over every switch on, by its parts' times in the step.
 */
#include "cli/autotune-db/explanation.h"

#include "base/error.h"
#include "base/text.h"

static const json_t *findings_of(const json_t *trial) {
    return json_object_get(json_object_get(trial, "profile"), "parts");
}

json_t *winning_parts(const json_t *entry, const json_t *trials) {
    const json_t *config = json_object_get(entry, "config");
    json_t *parts = json_object();
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *findings = findings_of(json_array_get(trials, i));
        for (size_t f = 0; f < json_array_size(findings); f++) {
            json_t *found = json_array_get(findings, f);
            const char *knob = json_text_at(found, "knob");
            if (json_text_is(config, knob, json_text_at(found, "value")))
                parts = json_put(parts, knob, json_incref(found));
        }
    }
    return parts;
}

double part_saving_ms(const json_t *finding) {
    return json_number_at(finding, "first_ms") - json_number_at(finding, "ms");
}

static json_t *add_choice(json_t *choices, const char *knob, const char *to, double speedup) {
    return json_push(choices, json_pack("{ss ss so}", "knob", knob, "to", to, "speedup",
                                        json_from_number(speedup)));
}

static bool has_values(const json_t *config, const json_t *values) {
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)values, knob, value) {
        if (!json_equal(value, json_object_get(config, knob)))
            return false;
    }
    return true;
}

/* The first trial of those switches has the parts at their first values. */
static const json_t *trial_of_switches(const json_t *trials, const json_t *switches) {
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        if (is_timed(trial) && has_values(json_object_get(trial, "config"), switches))
            return trial;
    }
    return NULL;
}

/* Where the winner differs in several, they were not timed apart. */
static json_t *add_switches(json_t *choices, const json_t *config, const json_t *switches,
                            double speedup) {
    char knobs[256] = "";
    char values[256] = "";
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)switches, knob, value) {
        const json_t *own = json_object_get(config, knob);
        const char *joint = *knobs ? ", " : "";
        if (json_equal(value, own))
            continue;
        text_append(knobs, sizeof knobs, "%s%s", joint, knob);
        text_append(values, sizeof values, "%s%s", joint, own ? json_string_value(own) : "-");
    }
    return add_choice(choices, knobs, values, speedup);
}

autotune_status explain_parts_gain(json_t *entry, const json_t *trials) {
    const json_t *config = json_object_get(entry, "config");
    const json_t *contributions = json_object_get(entry, "contributions");
    json_t *switches =
        json_object_get(json_object_get(json_array_get(trials, 0), "profile"), "all_on");
    const json_t *plain = switches ? trial_of_switches(trials, switches) : NULL;
    double best_ms = json_number_at(entry, "best_ms");
    if (!plain || !(best_ms > 0))
        return AUTOTUNE_OK;
    double by_parts = 1;
    json_t *choices = json_array();
    for (size_t i = 0; i < json_array_size(contributions); i++) {
        const json_t *each = json_array_get(contributions, i);
        if (!json_text_is(each, "basis", "part"))
            continue;
        by_parts += json_number_at(each, "speedup") - 1;
        choices = add_choice(choices, json_text_at(each, "knob"), json_text_at(each, "to"),
                             json_number_at(each, "speedup"));
    }
    bool is_same = has_values(config, switches);
    double speedup = is_same ? by_parts : json_number_at(plain, "step_ms") / best_ms;
    if (!is_same)
        choices = add_switches(choices, config, switches, speedup / by_parts);
    json_t *gain = json_pack("{sO so so}", "switches", switches, "speedup",
                             json_from_number(speedup), "choices", choices);
    return json_object_set_new(entry, "over_switches", gain) == 0
               ? AUTOTUNE_OK
               : OUT_OF_MEMORY("the parts' gain");
}
