/* search.c - autotune_search(): the phases in order, and one way out of them. */
#include "tuner/search.h"

#include "base/clock.h"
#include "base/sized.h"
#include "tuner/settings.h"

#include <stdlib.h>
#include <string.h>

/* Of the budget: for nested searches, and for shortlists by any means. */
static const double nested_share = 0.4;
static const double shortlisting_share = 0.6;

static _Thread_local search *innermost;

static autotune_status read_workload(autotune_workload *work, const autotune_workload *given) {
    if (!given)
        return INVALID("the workload is NULL");
    TRY(sized_read(work, sizeof *work, given, "autotune_workload"));
    const struct {
        const char *name;
        bool present;
    } required[] = {{"signature", work->signature && *work->signature},
                    {"space", work->space},
                    {"apply", work->apply},
                    {"step", work->step},
                    {"buffers", work->buffers}};
    for (size_t i = 0; i < sizeof required / sizeof *required; i++)
        if (!required[i].present)
            return INVALID("workload.%s is missing", required[i].name);
    return AUTOTUNE_OK;
}

static autotune_status set_up(search *self, const autotune_workload *given,
                              const autotune_options *options) {
    autotune_workload work;
    TRY(read_workload(&work, given));
    search *enclosing = self->enclosing;
    TRY(settings_read(&self->settings, options, enclosing ? &enclosing->settings : NULL));
    TRY(strategy_find(self->settings.strategy, &self->strategy_kind));
    self->deadline = self->began + self->settings.budget_seconds;
    if (enclosing)
        self->deadline = fmin(self->deadline, enclosing->nested_deadline);
    self->nested_deadline = self->deadline;

    TRY(space_resolve(work.space, self->settings.pin, &self->space));
    self->baseline_point = point_new(self->space);
    if (!self->baseline_point)
        return AUTOTUNE_ERROR_MEMORY;
    TRY(walk_to_baseline(self->space, true, self->baseline_point));
    self->baseline = point_to_json(self->space, self->baseline_point);
    if (!self->baseline)
        return OUT_OF_MEMORY("a configuration");
    TRY(runner_open(&self->run, &work, &self->settings, self->baseline));
    search_discount_checker(self);
    key_executable(&work, self->executable);
    return key_describe(&self->run, self->space, &self->settings, &self->entry);
}

static autotune_status ask_shortlists(search *self) {
    const autotune_workload *work = &self->run.work;
    double budget = self->deadline - self->began;
    self->nested_deadline = self->began + nested_share * budget;
    for (size_t k = 0; work->shortlist && k < self->space->knob_count; k++) {
        knob *asked = &self->space->knobs[k];
        bool possible = false;
        TRY(point_can_hold(self->space, k, &possible));
        if (!possible || asked->choice_count == 1)
            continue;
        if (clock_seconds() > self->began + shortlisting_share * budget) {
            self->cut_short = true;
            break;
        }
        TRY(search_report(self, "shortlist"));
        self->nested_ms = 0;
        const char *values = work->shortlist(work->user, asked->name);
        asked->alone_ms = self->nested_ms;
        if (values)
            TRY(knob_shortlist(asked, values));
    }
    self->nested_deadline = self->deadline;
    return AUTOTUNE_OK;
}

static autotune_status begin_entry(search *self) {
    json_t *known = json_pack("{sb ss ss sf sO}", "nested", self->enclosing != NULL, "timer",
                              self->run.timer.kind->name, "strategy", self->strategy_kind->name,
                              "budget_s", self->deadline - self->began, "baseline", self->baseline);
    if (json_object_update_new(self->entry, known) != 0)
        return OUT_OF_MEMORY("the entry");
    journal_begin(&self->journal, self->entry, self->executable);
    return AUTOTUNE_OK;
}

static autotune_status store(search *self) {
    TRY(search_write_verdict(self));
    journal_save(&self->journal, self->trials, self->trial_count);
    journal_finish(&self->journal, self->entry);
    if (self->journal.id && json_object_set_new(self->entry, "id", json_integer(self->journal.id)))
        return OUT_OF_MEMORY("the entry");
    return AUTOTUNE_OK;
}

static autotune_status run_phases(search *self) {
    log_line(search_log_level(self), "%s: searching for up to %.3g s", self->run.work.signature,
             self->deadline - self->began);
    TRY(timer_open(&self->run.timer, &self->run.device));
    TRY(runner_save(&self->run));
    TRY(ask_shortlists(self));
    TRY(strategy_open(&self->chooser, self->strategy_kind, self->space, self->settings.seed));
    TRY(search_run_baseline(self));
    int64_t resumed = 0;
    if (self->settings.mode != AUTOTUNE_MODE_RETUNE)
        resumed = journal_find_unfinished(&self->journal, self->entry, self->executable);
    TRY(begin_entry(self));
    TRY(search_screen(self, resumed));
    TRY(search_confirm(self));
    TRY(runner_finish(&self->run, self->trials[self->winner].config));
    TRY(store(self));
    search_report(self, "done"); /* too late to cancel */
    return AUTOTUNE_OK;
}

static void tell_enclosing(const search *self, const json_t *entry) {
    search *enclosing = self->enclosing;
    if (!enclosing)
        return;
    enclosing->nested_ms += json_number_at(entry, "best_ms");
    enclosing->cut_short |= self->cut_short && self->deadline == enclosing->nested_deadline;
}

static void announce(const search *self, const json_t *entry, const char *how) {
    enum { FITS_A_LINE = 80 };
    tell_enclosing(self, entry);
    char config[2 * FITS_A_LINE];
    json_format_pairs(json_object_get(entry, "config"), config, sizeof config);
    bool shown = strlen(config) <= FITS_A_LINE;
    log_line(search_log_level(self), "%s: %.2fx %s%s%s", self->run.work.signature,
             json_number_at(entry, "speedup"), how, shown ? ": " : "", shown ? config : "");
    if (*json_text_at(entry, "check_note"))
        LOG_WARNING("%s: the check was weak: %s", self->run.work.signature,
                    json_text_at(entry, "check_note"));
}

static autotune_status answer(search *self, autotune_result **result) {
    autotune_mode mode = self->settings.mode;
    bool served = false;
    if (mode != AUTOTUNE_MODE_OFF) {
        journal_open(&self->journal, &self->settings);
        TRY(search_look_up(self, &served));
    }
    if (served) {
        announce(self, self->stored, "from the cache");
        return search_make_result(self, "cache", self->stored, result);
    }
    bool searches = mode == AUTOTUNE_MODE_AUTO || mode == AUTOTUNE_MODE_RETUNE;
    if (searches && (!self->enclosing || search_seconds_left(self) > 0)) {
        TRY(run_phases(self));
        announce(self, self->entry, self->cut_short ? "when the budget ran out" : "found");
        return search_make_result(self, "search", self->entry, result);
    }
    if (searches)
        self->enclosing->cut_short = true;
    TRY(search_absorb_failure(self, BASELINE, runner_finish(&self->run, self->baseline)));
    if (mode == AUTOTUNE_MODE_RECORD)
        journal_note_miss(&self->journal, self->entry);
    return search_make_result(self, "baseline", self->entry, result);
}

/* Hands back the state and the baseline. Only a cancelled search keeps its trials. */
static void abandon(search *self, autotune_status status) {
    kept_error cause = {0};
    error_keep(&cause, status);
    if (status == AUTOTUNE_ERROR_CANCELLED)
        journal_save(&self->journal, self->trials, self->trial_count);
    else
        journal_discard(&self->journal);
    runner_finish(&self->run, self->baseline); /* the first error is the one to report */
    error_raise(&cause);
}

static void tear_down(search *self) {
    for (size_t i = 0; i < self->trial_count; i++)
        trial_free(&self->trials[i]);
    free(self->trials);
    strategy_close(&self->chooser);
    checker_close(&self->checker);
    journal_close(&self->journal);
    runner_close(&self->run);
    json_decref(self->stored);
    json_decref(self->entry);
    json_decref(self->baseline);
    free(self->baseline_point);
    autotune_space_free(self->space);
    free(self);
}

autotune_status autotune_search(const autotune_workload *workload, const autotune_options *options,
                                autotune_result **result) {
    if (result)
        *result = NULL;
    search *self = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("a search");
    self->began = clock_seconds();
    self->enclosing = innermost;
    innermost = self;

    autotune_result *made = NULL;
    autotune_status status = set_up(self, workload, options);
    if (status == AUTOTUNE_OK) {
        status = answer(self, &made);
        if (status != AUTOTUNE_OK)
            abandon(self, status);
    }
    innermost = self->enclosing;
    tear_down(self);
    if (result)
        *result = made;
    else
        autotune_result_free(made);
    return status;
}
