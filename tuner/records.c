#include "tuner/records.h"

#include "tuner/plan/estimate.h"
#include "tuner/plan/evidence.h"
#include "tuner/plan/standing.h"

enum { MOST_SAMPLES = 1024 /* for each purpose */, MOST_FINALISTS = 8 };

static json_t *add_sample(json_t *samples, const char *key, double ms) {
    json_t *known = json_object_get(samples, key);
    if (json_array_size(known) >= MOST_SAMPLES)
        return samples;
    return json_put(samples, key,
                    json_push(known ? json_incref(known) : json_array(), json_real(ms)));
}

static json_t *carry_over(json_t *samples, const trial *of, const char *key) {
    const json_t *earlier = json_object_get(of->inherited_samples, key);
    return earlier ? json_put(samples, key, json_deep_copy(earlier)) : samples;
}

static json_t *samples_of(const ledger *book, size_t index) {
    static const char *const purposes[PURPOSES] = {"screen", "pace", "race", "confirm", "check"};
    const trial *of = &book->trials[index];
    json_t *samples = carry_over(carry_over(json_object(), of, "first"), of, "retried");
    if (of->inherited && trial_is_rejected(of))
        samples = carry_over(samples, of, "deposed");
    if (index == BASELINE)
        samples = add_sample(samples, "first", book->step_count ? book->ms[0] : 0);
    for (const block *each = book->blocks; each < book->blocks + book->block_count; each++)
        for (size_t i = 0; each->trial == index && i < each->count; i++)
            samples = add_sample(samples, purposes[each->why], book->ms[each->first + i]);
    pair_list pairs;
    evidence_list_pairs(book, index, &pairs);
    for (size_t i = 0; i < pairs.count; i++)
        samples = add_sample(add_sample(samples, "pairs", pairs.baseline_ms[i]), "pairs",
                             pairs.own_ms[i]);
    return samples;
}

static json_t *profile_of(const ledger *book, size_t index) {
    const trial *of = &book->trials[index];
    json_t *all_on = index == BASELINE ? book->all_on : NULL;
    if (!of->parts && !all_on)
        return of->profile ? json_incref(of->profile) : json_null();
    json_t *profile = json_shallow_copy(of->profile);
    profile = of->parts ? json_put(profile, "parts", json_incref(of->parts)) : profile;
    return all_on ? json_put(profile, "all_on", json_incref(all_on)) : profile;
}

static json_t *peak_of(const trial *of) {
    return of->peak_bytes ? json_integer((json_int_t)of->peak_bytes) : json_null();
}

/* Its pairs have the last word, once they have given a verdict. */
static comparison outcome_of(const ledger *book, size_t index, double baseline_ms) {
    const trial *of = &book->trials[index];
    evidence found = of->is_confirmed || of->is_tied ? evidence_weigh(book, index) : (evidence){0};
    if (found.pairs >= 2)
        return found.outcome;
    double speedup = exp(-of->estimate.cost);
    double reach = index == BASELINE
                       ? 1
                       : exp(2 * hypot(of->estimate.doubt, book->trials[BASELINE].estimate.doubt));
    return (comparison){baseline_ms, baseline_ms / speedup, speedup, speedup / reach,
                        speedup * reach};
}

json_t *records_of_trials(ledger *book, double baseline_ms, bool all) {
    json_t *rows = json_array();
    for (size_t i = 0; i < book->trial_count; i++) {
        trial *of = &book->trials[i];
        if (of->status == TRIAL_WAITING || !(all || of->unsaved))
            continue;
        of->unsaved = false;
        double ms = of->estimate.is_known ? baseline_ms / outcome_of(book, i, 1).speedup : 0;
        rows = json_push(rows,
                         json_pack("{sI sO ss sO? sb sf so so so so}", "number", (json_int_t)i + 1,
                                   "config", of->config, "status", trial_status_names[of->status],
                                   "reason", of->reason, "inherited", of->inherited, "started_s",
                                   of->started_s, "step_ms", ms > 0 ? json_real(ms) : json_null(),
                                   "peak_bytes", peak_of(of), "samples_ms", samples_of(book, i),
                                   "profile", profile_of(book, i)));
    }
    return rows;
}

static void explain_place(plan *ended, size_t index, size_t winner) {
    ledger *book = &ended->book;
    trial *of = &book->trials[index];
    comparison outcome = outcome_of(book, index, 1);
    double behind = exp(of->estimate.cost - book->trials[winner].estimate.cost);
    const char *unchecked = ended->terms.checks && !of->passed ? "; not checked" : "";
    const char *ending = ended->terms.is_live ? "the run ended" : "the budget ran out";
    if (index == BASELINE && winner == BASELINE && ended->cut_short)
        trial_conclude(of, TRIAL_OK, "the baseline; %s before anything was confirmed", ending);
    else if (index == BASELINE)
        trial_conclude(of, TRIAL_OK, "the baseline%s",
                       winner == BASELINE ? "; nothing was clearly faster" : "");
    else if (of->is_confirmed || of->is_tied)
        trial_conclude(of, TRIAL_OK, "%.3fx the baseline's speed (%.3f to %.3f)%s", outcome.speedup,
                       outcome.low, outcome.high, of->is_tied ? ", not clearly faster" : "");
    else if (behind > HOPELESS && of->block_count < 3)
        trial_conclude(of, TRIAL_DROPPED, "%.3g times slower than the best%s", behind, unchecked);
    else if (index == standing_leader(book))
        trial_conclude(of, TRIAL_OK, "it led, but %s before its proof%s", ending, unchecked);
    else
        trial_conclude(of, TRIAL_OK, "not clearly ahead of the best%s", unchecked);
}

static int faster_first(const json_t *a, const json_t *b) {
    double lead = json_number_at(a, "speedup") - json_number_at(b, "speedup");
    return (lead < 0) - (lead > 0);
}

static json_t *finalists_of(const ledger *book) {
    json_t *list = json_array();
    for (size_t i = 0; book->trial_count > 1 && i < book->trial_count; i++) {
        const trial *of = &book->trials[i];
        if (!trial_is_sound(of) || of->status == TRIAL_DROPPED || !of->estimate.is_known)
            continue;
        comparison outcome = outcome_of(book, i, 1);
        list =
            json_push(list, json_pack("{sO sf s[oo]}", "config", of->config, "speedup",
                                      outcome.speedup, "speedup_ci", json_from_number(outcome.low),
                                      json_from_number(outcome.high)));
    }
    if (list && !json_sort(list, faster_first)) {
        json_decref(list);
        return NULL;
    }
    while (json_array_size(list) > MOST_FINALISTS)
        json_array_remove(list, json_array_size(list) - 1);
    return list;
}

json_t *records_conclude(plan *ended, size_t winner, double seconds) {
    ledger *book = &ended->book;
    trial *won = &book->trials[winner];
    for (size_t i = 0; i < book->trial_count; i++)
        if (trial_is_sound(&book->trials[i]))
            explain_place(ended, i, winner);
    won->status = TRIAL_WINNER;
    comparison outcome = outcome_of(book, winner, estimate_step_ms(book, BASELINE));
    double saved_ms = outcome.baseline_ms - outcome.candidate_ms;
    const char *check = winner == BASELINE && ended->doubt ? "weak" : "passed";
    return json_pack(
        "{sO sf sf sf s[ff] so sf so sb ss sO? si so}", "config", won->config, "baseline_ms",
        outcome.baseline_ms, "best_ms", outcome.candidate_ms, "speedup", outcome.speedup,
        "speedup_ci", outcome.low, outcome.high, "finalists", finalists_of(book), "search_s",
        seconds, "break_even_steps",
        saved_ms > 0 ? json_integer((json_int_t)ceil(1e3 * seconds / saved_ms)) : json_null(),
        "complete", !ended->cut_short, "check", ended->terms.checks ? check : "off", "check_note",
        ended->doubt, "checked_steps", won->checked_steps, "peak_bytes", peak_of(won));
}

bool records_was_deposed(const json_t *row) {
    return json_object_get(json_object_get(row, "samples_ms"), "deposed") != NULL;
}
