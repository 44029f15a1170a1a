#include "tuner/plan/twin.h"

/* A knob that only the coarser trial has is conditional on its precision. One that only the finer
 * has could be to blame by itself. */
static bool is_twin(const trial *finer, const trial *of) {
    const char *knob = NULL;
    json_t *value = NULL;
    if (finer->precision >= of->precision)
        return false;
    json_object_foreach(finer->config, knob, value) {
        const json_t *own = json_object_get(of->config, knob);
        if (!own || (!json_equal(own, value) && level_of_knob(knob, json_string_value(value)) >=
                                                    level_of_knob(knob, json_string_value(own))))
            return false;
    }
    return true;
}

size_t twin_find(const ledger *book, size_t index) {
    size_t found = NONE;
    for (size_t i = 1; i < book->trial_count; i++) {
        const trial *each = &book->trials[i];
        bool is_finest = found == NONE || each->precision < book->trials[found].precision;
        bool is_wrong = each->status == TRIAL_WRONG;
        if (!(is_wrong || (is_finest && trial_is_sound(each))) ||
            !is_twin(each, &book->trials[index]))
            continue;
        if (is_wrong)
            return i;
        found = i;
    }
    return found;
}
