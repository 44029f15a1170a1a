/* result.c - the verdict as JSON, for the cache and for the caller. */
#include "tuner/search.h"

#include "base/array.h"

struct autotune_result {
    char *json;
};

/* One that ran no final is known only through one that did, and so shares its doubt. */
static double margin_of(const search *self, size_t index) {
    const trial *raced = &self->trials[index];
    if (index == BASELINE || json_object_get(raced->samples, "confirm"))
        return raced->margin;
    double widest = 0;
    for (size_t i = 0; i < self->trial_count; i++)
        widest = fmax(widest, self->trials[i].margin);
    return hypot(1.96 * raced->doubt, widest);
}

/* The fastest of those that raced, in order. */
static json_t *finalists(const search *self) {
    enum { MOST_LISTED = 8 };
    json_t *list = json_array();
    for (size_t i = 0; list && i < self->trial_count; i++) {
        const trial *raced = &self->trials[i];
        if (!trial_is_sound(raced) || !raced->raced)
            continue;
        double speedup = self->trials[BASELINE].cost_ms / raced->cost_ms;
        size_t place = 0;
        while (json_number_at(json_array_get(list, place), "speedup") >= speedup)
            place++;
        double reach = exp(margin_of(self, i));
        json_t *item =
            json_pack("{sO sf s[oo]}", "config", raced->config, "speedup", speedup, "speedup_ci",
                      json_from_number(speedup / reach), json_from_number(speedup * reach));
        if (json_array_insert_new(list, place, item) != 0) {
            json_decref(list);
            return NULL;
        }
        json_array_remove(list, MOST_LISTED);
    }
    return list;
}

autotune_status search_write_verdict(search *self) {
    const trial *winner = &self->trials[self->winner];
    comparison outcome = self->outcome;
    double seconds = runner_clock(&self->run) - self->began;
    double saved_ms = outcome.baseline_ms - outcome.candidate_ms;
    const char *check = winner->weak ? "weak" : "passed";
    json_t *members = json_pack(
        "{sO sf sf sf s[ff] so sf so sb ss sO? si so}", "config", winner->config, "baseline_ms",
        outcome.baseline_ms, "best_ms", outcome.candidate_ms, "speedup", outcome.speedup,
        "speedup_ci", outcome.low, outcome.high, "finalists", finalists(self), "search_s", seconds,
        "break_even_steps",
        saved_ms > 0 ? json_integer((json_int_t)ceil(1e3 * seconds / saved_ms)) : json_null(),
        "complete", !self->cut_short, "check", self->settings.skip_check ? "off" : check,
        "check_note", winner->weak, "checked_steps", winner->checked_steps, "peak_bytes",
        trial_peak_to_json(winner));
    return json_object_update_new(self->entry, members) == 0 ? AUTOTUNE_OK
                                                             : OUT_OF_MEMORY("the verdict");
}

autotune_status search_make_result(const search *self, const char *source, const json_t *entry,
                                   autotune_result **result) {
    /* What a baseline that was never measured can say for itself. An entry overrides it. */
    json_t *object = json_pack(
        "{sn ss sn sn sn sO sn sn sf s[ff] sn sb sn sn si s[] sn sn}", "id", "source", source,
        "signature", "device", "timer", "config", self->baseline, "baseline_ms", "best_ms",
        "speedup", 1.0, "speedup_ci", 1.0, 1.0, "break_even_steps", "complete", false, "check",
        "check_note", "checked_steps", 0, "finalists", "strategy", "peak_bytes");
    json_object_update_existing(object, (json_t *)entry);
    json_int_t inherited = 0;
    json_int_t rejected = 0;
    for (size_t i = 0; i < self->trial_count; i++) {
        inherited += self->trials[i].inherited;
        rejected += trial_is_rejected(&self->trials[i]);
    }
    object = json_put(object, "trials", json_integer((json_int_t)self->trial_count - inherited));
    object = json_put(object, "inherited_trials", json_integer(inherited));
    object = json_put(object, "rejected_trials", json_integer(rejected));
    object = json_put(object, "search_s", json_real(runner_clock(&self->run)));
    char *json = json_to_text(object, JSON_STYLE);
    json_decref(object);
    *result = json ? malloc(sizeof **result) : NULL;
    if (!*result) {
        free(json);
        return OUT_OF_MEMORY("the result");
    }
    (*result)->json = json;
    return AUTOTUNE_OK;
}

const char *autotune_result_json(const autotune_result *result) {
    return result ? result->json : "null";
}

void autotune_result_free(autotune_result *result) {
    if (result)
        free(result->json);
    free(result);
}
