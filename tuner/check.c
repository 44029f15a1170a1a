#include "tuner/check.h"

#include "base/log.h"
#include "tuner/rules.h"
#include "tuner/snapshot.h"
#include "tuner/weakness.h"

#include <stdlib.h>

const schedule short_schedule = {{1, 2, 3}, CHECKPOINTS};
const schedule long_schedule = {{1, 15, 16}, CHECKPOINTS};

/* Far enough that other values sit on a ReLU's edge; near enough to be the same workload. */
static const double other_start_nudge = 0x1p-5;

static size_t case_count(const checker *self) {
    return CHECKPOINTS * self->truth.width;
}

static size_t cases_heard(const hearing *h) {
    return h->truth->plan.length * h->truth->width;
}

autotune_status checker_open(checker *self, runner *run, schedule plan, double probing_seconds) {
    *self = (checker){.run = run, .probing_seconds = probing_seconds};
    TRY(reference_record(&self->truth, run, &run->saved, plan));
    self->first_run = calloc(3 * case_count(self), sizeof(difference));
    self->charges = calloc(case_count(self), sizeof *self->charges);
    if (!self->first_run || !self->charges)
        return OUT_OF_MEMORY("the check");
    self->second_run = self->first_run + case_count(self);
    self->probe_run = self->second_run + case_count(self);
    return AUTOTUNE_OK;
}

void checker_close(checker *self) {
    reference_free(&self->truth);
    reference_free(&self->other_truth);
    snapshot_free(&self->other_start);
    snapshot_free(&self->before);
    for (size_t i = 0; i < LEVELS; i++)
        free(self->calibrations[i].spreads);
    free(self->first_run);
    free(self->charges);
    *self = (checker){0};
}

static autotune_status calibrate(checker *self, level precision) {
    calibration *target = &self->calibrations[precision];
    if (target->spreads)
        return AUTOTUNE_OK;
    TRY(calibration_start(target, &self->truth));
    /* With nothing to nudge, probes still show how well the baseline repeats. */
    int most = team_any(&self->run->team, snapshot_can_perturb(&self->run->saved)) ? MOST_PROBES
                                                                                   : FEWEST_PROBES;
    nudge probe = {level_nudge(precision), &self->random};
    double until = runner_clock(self->run) + self->probing_seconds;
    for (int i = 0; i < most && (i < FEWEST_PROBES || runner_clock(self->run) < until); i++) {
        bool unlike = false;
        autotune_status status = reference_compare(&self->truth, self->run, self->run->baseline,
                                                   &probe, &self->before, self->probe_run, &unlike);
        if (status == AUTOTUNE_OK && !unlike)
            calibration_add(target, &self->truth, self->probe_run);
        else if (status != AUTOTUNE_OK && status != AUTOTUNE_ERROR_WORKLOAD)
            return status;
    }
    return precision == LEVEL_FP32 ? weakness_test_repeatability(self) : AUTOTUNE_OK;
}

static autotune_status calibrate_for(checker *self, const hearing *h) {
    double timeout = self->run->timeout_seconds;
    runner_limit_time(self->run, 0); /* the baseline's time is not the candidate's fault */
    bool needed[LEVELS] = {[LEVEL_FP32] = true};
    for (size_t i = 0; i < cases_heard(h); i++)
        needed[rules_level(h, i)] = true;
    for (level each = LEVEL_FP32; each < LEVELS; each++)
        if (team_any(&self->run->team, needed[each]))
            TRY(calibrate(self, each));
    runner_limit_time(self->run, timeout);
    return AUTOTUNE_OK;
}

static hearing hear(const checker *self, const reference *truth, const difference *differences,
                    const json_t *config) {
    hearing h = {.truth = truth, .calibrations = self->calibrations, .differences = differences};
    h.knob = level_coarser(level_of_config(config), level_of_config(self->run->baseline));
    for (size_t i = 0; i < truth->width; i++)
        h.coarsest_type = level_coarser(h.coarsest_type, level_of_type(differences[i].type));
    return h;
}

static bool explain_first(const hearing *h, size_t index, unsigned broken) {
    for (rule which = 0; which < RULES; which++) {
        if (broken & RULE_BIT(which)) {
            rules_explain(h, index, which);
            return true;
        }
    }
    return false;
}

/* Whether a run breaks any of some rules, and if so why. What is wrong on one rank is wrong on all.
 */
static bool convict(checker *self, const hearing *h, unsigned rules) {
    bool wrong = false;
    for (size_t i = 0; i < cases_heard(h) && !wrong; i++)
        wrong = explain_first(h, i, rules_broken(h, i, rules));
    return team_any_because(&self->run->team, wrong);
}

/* Drops the charges that a later run does not repeat, and convicts if any is left. */
static bool convict_again(checker *self, const hearing *first, const hearing *later) {
    bool wrong = false;
    for (size_t i = 0; i < case_count(self); i++) {
        unsigned *charges = &self->charges[i];
        *charges = *charges ? rules_broken(later, i, *charges) : 0;
        for (rule which = 0; which < RULES; which++)
            if (*charges & RULE_BIT(which) && !rules_same_place(first, later, i, which))
                *charges &= ~RULE_BIT(which);
        wrong = wrong || explain_first(first, i, *charges);
    }
    return team_any_because(&self->run->team, wrong);
}

static bool is_exact(const checker *self) {
    bool differs = false;
    for (size_t i = 0; i < case_count(self); i++)
        differs |= self->first_run[i].error > 0 || self->first_run[i].worst[0].found;
    return !team_any(&self->run->team, differs);
}

/* Coarser probes stray further, so what passes on a finer precision's has no need of them. */
static bool passes_on_finer_probes(checker *self, hearing h, unsigned rules) {
    calibration known[LEVELS];
    for (size_t i = 0; i < LEVELS; i++)
        known[i] = i == 0 || self->calibrations[i].spreads ? self->calibrations[i] : known[i - 1];
    h.calibrations = known;
    return !convict(self, &h, rules);
}

/* Whether the run is wrong even by the limits of the next coarser precision. */
static autotune_status is_gross(checker *self, const hearing *h, bool *gross) {
    const unsigned rules = ALL_RULES & ~RULE_BIT(RULE_OUTLIER);
    hearing lenient = *h;
    lenient.lenient = 1;
    *gross = false;
    if (passes_on_finer_probes(self, lenient, rules))
        return AUTOTUNE_OK;
    TRY(calibrate_for(self, &lenient));
    *gross = convict(self, &lenient, rules);
    if (*gross)
        convict(self, h, ALL_RULES); /* the reason should quote the limits that really apply */
    return AUTOTUNE_OK;
}

/* As far as the last charge that stands on any rank: later steps could not clear it. */
static schedule schedule_for_charges(checker *self) {
    schedule plan = self->truth.plan;
    size_t length = 1;
    for (size_t i = 0; i < case_count(self); i++)
        length = self->charges[i] ? i / self->truth.width + 1 : length;
    plan.length = (size_t)team_max(&self->run->team, (double)length);
    return plan;
}

static autotune_status record_other_truth(checker *self, schedule plan) {
    runner *run = self->run;
    reference_free(&self->other_truth);
    TRY(runner_start(run, &run->saved, run->baseline));
    TRY(snapshot_take(&self->other_start, &run->list.state, &run->device));
    snapshot_perturb(&self->other_start, other_start_nudge, &self->random);
    autotune_status status = reference_record(&self->other_truth, run, &self->other_start, plan);
    if (status != AUTOTUNE_OK)
        reference_free(&self->other_truth);
    return status;
}

/* Rounding tips a ReLU or Adam's sign now and then, in a way that a few probes may all miss. Such
 * an accident belongs to one state, and a bug does not: so run again from another state. */
static autotune_status second_look(checker *self, const json_t *config, const hearing *first,
                                   bool afresh, bool *wrong) {
    schedule plan = schedule_for_charges(self);
    bool has_truth = !afresh && self->other_truth.plan.length >= plan.length;
    autotune_status status = has_truth ? AUTOTUNE_OK : record_other_truth(self, plan);
    if (status == AUTOTUNE_ERROR_WORKLOAD ||
        team_any(&self->run->team, self->other_truth.width != self->truth.width)) {
        *wrong = convict(self, first, ALL_RULES);
        return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
    }
    reference part = self->other_truth;
    part.plan = plan;
    TRY(reference_compare(&part, self->run, config, NULL, &self->before, self->second_run, wrong));
    if (*wrong)
        return AUTOTUNE_OK;
    hearing second = hear(self, &part, self->second_run, config);
    second.coarsest_type = first->coarsest_type;
    *wrong = convict(self, &second, STRICT_RULES);
    if (*wrong)
        return AUTOTUNE_OK;
    TRY(calibrate_for(self, &second));
    *wrong = convict_again(self, first, &second);
    return AUTOTUNE_OK;
}

/* A coarse precision has accidents so often, and a deep network has so many places for them, that
 * two in a row prove little. */
static bool is_accident_prone(const hearing *h) {
    size_t state_tensors = 0;
    for (size_t i = 0; i < h->truth->width; i++)
        state_tensors += h->truth->expected[i].before != NULL;
    return level_coarser(h->knob, h->coarsest_type) > LEVEL_FP32 || state_tensors >= MANY_TENSORS;
}

autotune_status checker_judge(checker *self, const json_t *config, verdict *result) {
    *result = (verdict){0};
    TRY(reference_compare(&self->truth, self->run, config, NULL, &self->before, self->first_run,
                          &result->wrong));
    if (result->wrong)
        return AUTOTUNE_OK;
    hearing h = hear(self, &self->truth, self->first_run, config);
    result->wrong = convict(self, &h, STRICT_RULES);
    if (result->wrong || is_exact(self))
        return AUTOTUNE_OK;
    TRY(calibrate_for(self, &h));
    weakness_describe(self, &h, result);
    if (!convict(self, &h, ALL_RULES))
        return AUTOTUNE_OK;
    log_line(LOG_DEBUG, "the check looks closer: %s", autotune_last_error());
    TRY(is_gross(self, &h, &result->wrong));
    if (result->wrong)
        return AUTOTUNE_OK;
    for (size_t i = 0; i < case_count(self); i++)
        self->charges[i] = rules_broken(&h, i, ALL_RULES);
    int looks = team_any(&self->run->team, is_accident_prone(&h)) ? 3 : 1;
    for (int look = 0; look < looks && (look == 0 || result->wrong); look++)
        TRY(second_look(self, config, &h, look > 0, &result->wrong));
    return AUTOTUNE_OK;
}
