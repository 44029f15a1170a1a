#include "tuner/live/reign.h"

#include "base/text.h"
#include "tuner/allowance.h"
#include "tuner/plan/evidence.h"

#include <inttypes.h>

enum { MOST_RECHECKS = 3, CONFIG_TEXT_SIZE = 160 };

static const double all_but_spent = 0.9; /* of a budget */

#define WARN(in, format, ...)                                                                      \
    (team_is_leader(&(in)->asked.ranks)                                                            \
         ? LOG_WARNING("%s: " format, (in)->asked.work.signature, __VA_ARGS__)                     \
         : (void)0)

static autotune_status hand_over(reign *self, int64_t step, const json_t *config, double speedup,
                                 const char *reason) {
    looks *search = self->search;
    double seconds = 1e-3 * json_number_at(search->in->entry, "baseline_ms");
    self->speedup = speedup;
    self->first_unaudited = 0;
    self->watch = audits_begin(step, speedup, search->keep->checks ? 2 : LONG_BLOCK, LONG_BLOCK);
    keeper_crown(search->keep, config,
                 (search->books->steps ? search->books->step : seconds) * (1 - 1 / speedup));
    return timeline_add_switch(&self->past, step, config, reason);
}

static autotune_status hand_to_baseline(reign *self, int64_t step, const char *reason) {
    return hand_over(self, step, self->search->in->asked.baseline, 1, reason);
}

static bool has_more_to_find(const session *in) {
    return !in->cached.found || json_array_size(in->cached.losers) ||
           (!json_is_true(json_object_get(in->entry, "complete")) &&
            json_number_at(in->entry, "search_s") < all_but_spent * in->asked.most_seconds);
}

static autotune_status search_on(reign *self) {
    looks *search = self->search;
    looks_close(search);
    search->books->has_looked &= search->keep->winner != NULL;
    return looks_are_allowed(search) && allowance_grant(&search->in->asked) ? looks_open(search)
                                                                            : AUTOTUNE_OK;
}

static autotune_status search_if_needed(reign *self) {
    looks *search = self->search;
    const json_t *losers = search->in->cached.losers;
    search->books->has_looked = search->keep->winner != NULL;
    for (size_t i = 0; i < json_array_size(losers); i++) {
        json_t *row =
            answer_find_row(search->known, json_object_get(json_array_get(losers, i), "config"));
        if (json_text_is(row, "status", trial_status_names[TRIAL_FAILED]))
            lookup_note_retry(row, 0);
    }
    return has_more_to_find(search->in) ? search_on(self) : AUTOTUNE_OK;
}

autotune_status reign_deepen_search(reign *self) {
    if (self->watch.probation && self->search->keep->winner)
        return AUTOTUNE_OK;
    if (!looks_widen(self->search))
        return AUTOTUNE_OK;
    TRY(looks_conclude(self->search, false));
    return search_on(self);
}

static autotune_status reject(reign *self, const json_t *config, int64_t step) {
    looks *search = self->search;
    keeper *keep = search->keep;
    TRY(looks_conclude(search, false));
    TRY(answer_reject(search->known, config, keep->fault, keep->reason, step,
                      self->first_unaudited));
    self->has_news = self->has_dropped = true;
    keep->fault = TRIAL_OK;
    TRY(hand_to_baseline(self, step ? step : search->books->steps + 1, keep->reason));
    return search_on(self);
}

autotune_status reign_drop(reign *self, int64_t step) {
    session *in = self->search->in;
    keeper *keep = self->search->keep;
    char config[CONFIG_TEXT_SIZE];
    json_format_pairs(keep->winner, config, sizeof config);
    if (step == 0) {
        WARN(in, "the cached answer no longer holds: %s", keep->reason);
        return reject(self, keep->winner, 0);
    }
    autotune_set_error("at step %" PRId64 " of training: %s", step, keep->reason);
    snprintf(keep->reason, sizeof keep->reason, "%s", autotune_last_error());
    if (self->first_unaudited && self->first_unaudited == step - 1)
        text_append(keep->reason, sizeof keep->reason, "; step %" PRId64 " went unaudited",
                    step - 1);
    else if (self->first_unaudited)
        text_append(keep->reason, sizeof keep->reason,
                    "; steps %" PRId64 " to %" PRId64 " went unaudited", self->first_unaudited,
                    step - 1);
    WARN(in, "the winner (%s) is dropped for the baseline, since it %s %s", config,
         keep->fault == TRIAL_FAILED ? "failed" : "was wrong", keep->reason);
    return reject(self, keep->winner, step);
}

static autotune_status serve(reign *self, const json_t *config) {
    session *in = self->search->in;
    keeper *keep = self->search->keep;
    kinship kin = keep->checks ? in->cached.kin : SAME_RUN;
    double speedup = fmax(json_number_at(in->entry, "speedup"), 1e-3);
    if (kin == OTHER_CODE && !deaths_include(&in->watch, config)) {
        self->claimant = json_incref((json_t *)config);
        return hand_to_baseline(self, 1, "the cached winner is yet to be checked under this code");
    }
    TRY(hand_over(self, 1, config, speedup, "from the cache"));
    if (keep->checks)
        self->watch = audits_resume(speedup, kin == SAME_RUN ? 2 : 1);
    bool has_died = deaths_include(&in->watch, config);
    autotune_status status = has_died ? AUTOTUNE_ERROR_WORKLOAD : runner_apply(&in->run, config);
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        return status == AUTOTUNE_OK ? search_if_needed(self) : status;
    keeper_accuse(keep, has_died ? TRIAL_CRASHED : TRIAL_FAILED);
    return reign_drop(self, 0);
}

autotune_status reign_begin(reign *self) {
    session *in = self->search->in;
    const json_t *config = json_object_get(in->cached.found, "config");
    self->search->spent_earlier = json_number_at(in->cached.found, "search_s");
    if (config && !json_equal(config, in->asked.baseline))
        return serve(self, config);
    TRY(hand_to_baseline(self, 1, config ? "from the cache" : "the baseline"));
    return search_if_needed(self);
}

autotune_status reign_recheck(reign *self, int64_t step) {
    looks *search = self->search;
    session *in = search->in;
    double speedup = fmax(json_number_at(in->entry, "speedup"), 1e-3);
    double late_seconds = search->books->step * (1 + LONG_BLOCK / speedup);
    bool is_decided = false;
    TRY(runner_save(&in->run));
    TRY(keeper_recheck(search->keep, self->claimant, live_effort.probes,
                       account_can_spare(search->books, late_seconds, 1 - 1 / speedup),
                       &is_decided));
    if (!is_decided && ++self->rechecks < MOST_RECHECKS)
        return AUTOTUNE_OK;
    json_t *config = self->claimant;
    autotune_status status = AUTOTUNE_OK;
    self->claimant = NULL;
    if (!is_decided) {
        WARN(in, "the cached answer cannot be checked: %s", autotune_last_error());
    } else if (search->keep->fault != TRIAL_OK) {
        WARN(in, "the cached answer no longer holds: %s", search->keep->reason);
        status = reject(self, config, 0);
    } else {
        status = hand_over(self, step, config, speedup, "from the cache, and checked again");
        status = status == AUTOTUNE_OK ? search_if_needed(self) : status;
    }
    json_decref(config);
    return status;
}

autotune_status reign_follow_search(reign *self, int64_t step) {
    looks *search = self->search;
    session *in = search->in;
    const ledger *book = &in->planned.book;
    size_t winner = looks_winner(search);
    size_t incumbent = looks_find(search, search->keep->winner);
    if (winner == NONE || winner == incumbent)
        return AUTOTUNE_OK;
    char reason[ERROR_MESSAGE_SIZE] = "checked, and faster";
    char config[CONFIG_TEXT_SIZE];
    if (incumbent != NONE && incumbent != BASELINE && trial_is_rejected(&book->trials[incumbent])) {
        snprintf(reason, sizeof reason, "the last winner was rejected: %s",
                 json_string_value(book->trials[incumbent].reason));
        WARN(in, "at step %" PRId64 ", %s", step, reason);
        self->has_dropped = true;
    }
    evidence found = evidence_weigh(book, winner);
    double speedup = found.pairs ? found.outcome.speedup : exp(-book->trials[winner].estimate.cost);
    log_line(session_voice(in), "%s: %.2fx from step %" PRId64 ": %s", in->asked.work.signature,
             speedup, step, json_format_pairs(book->trials[winner].config, config, sizeof config));
    self->has_news = true;
    TRY(hand_over(self, step, book->trials[winner].config, speedup, reason));
    self->first_unaudited = book->trials[winner].first_kept;
    return AUTOTUNE_OK;
}

/* Where a search may not follow, or could not unseat it, a winner stays while it wins at all. */
static autotune_status race_again(reign *self, int64_t step) {
    looks *search = self->search;
    session *in = search->in;
    double speedup = self->watch.slow_speedup;
    char reason[128];
    snprintf(reason, sizeof reason, "the winner has slowed from %.2fx to %.2fx",
             audits_usual_speedup(&self->watch), speedup);
    log_line(session_voice(in), "%s: at step %" PRId64 ", %s", in->asked.work.signature, step,
             reason);
    if (looks_are_allowed(search))
        TRY(looks_conclude(search, false));
    bool is_contested =
        looks_are_allowed(search) && answer_has_rival(search->known, search->keep->winner, speedup);
    if (!is_contested && speedup > 1) {
        self->speedup = speedup;
        self->watch = audits_begin(step + 1, speedup, LONG_BLOCK, 0);
        return AUTOTUNE_OK;
    }
    if (looks_are_allowed(search)) {
        TRY(answer_forget_times(search->known, search->keep->winner, speedup));
        self->has_news = self->has_dropped = true;
    }
    TRY(hand_to_baseline(self, step + 1, reason));
    return search_on(self);
}

static void note_pass(reign *self, audit made, bool was_on_probation) {
    looks *search = self->search;
    session *in = search->in;
    size_t index = looks_find(search, search->keep->winner);
    int length = made.length < LONG_BLOCK ? (int)made.length : LONG_BLOCK;
    self->first_unaudited = 0;
    if (index != NONE && search->keep->checks &&
        in->planned.book.trials[index].checked_steps < length) {
        in->planned.book.trials[index].checked_steps = length;
        self->has_news |= length == LONG_BLOCK;
    }
    if (was_on_probation && !self->watch.probation && !search->is_open && in->cached.is_ours &&
        in->cached.kin != SAME_RUN && search->keep->checks)
        journal_note_recheck(&in->cache, in->cached.found, in->identity);
}

autotune_status reign_take_audit(reign *self, audit made) {
    session *in = self->search->in;
    bool was_on_probation = self->watch.probation > 0;
    log_line(LOG_DEBUG, "step %" PRId64 ": an audit showed %.2fx, for the cost of %.1f steps",
             made.step, made.speedup, made.cost);
    fate found = audits_add(&self->watch, made);
    if (made.outcome == AUDIT_PASSED)
        note_pass(self, made, was_on_probation);
    if (found == WINNER_IS_SLOWER)
        return race_again(self, made.step);
    if (found == WINNER_IS_WRONG) {
        self->search->keep->fault = TRIAL_WRONG;
        return reign_drop(self, made.step);
    }
    if (found == WINNER_STAYS)
        return AUTOTUNE_OK;
    WARN(in, "at step %" PRId64 ", tuning ends, since the winner cannot be audited: %s", made.step,
         self->search->keep->reason);
    looks_close(self->search);
    return hand_to_baseline(self, made.step, "the winner cannot be audited");
}

void reign_close(reign *self) {
    json_decref(self->claimant);
    timeline_close(&self->past);
}
