#include "tuner/plan/twin.h"

/* A knob that only the coarser trial has is conditional on its precision. One that only the finer
 * has could be to blame by itself. */
static bool is_twin(const trial *finer, const trial *of, const trial *baseline) {
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach(finer->config, knob, value) {
        const json_t *own = json_object_get(of->config, knob);
        bool is_coarser = own && level_of_knob(knob, json_string_value(own)) > baseline->precision;
        if (!json_equal(value, is_coarser ? json_object_get(baseline->config, knob) : own))
            return false;
    }
    return true;
}

size_t twin_find(const ledger *book, size_t index) {
    const trial *trials = book->trials;
    for (size_t i = 1; i < book->trial_count; i++)
        if (trials[i].precision < trials[index].precision &&
            is_twin(&trials[i], &trials[index], &trials[BASELINE]))
            return i;
    return NONE;
}
