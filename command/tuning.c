#include "command/tuning.h"

#include "base/text.h"
#include "command/affinity.h"
#include "command/description.h"
#include "command/runner.h"
#include "search/walk.h"
#include "tuner/cache/key.h"
#include "tuner/plan/estimate.h"
#include "tuner/plan/standing.h"
#include "tuner/recheck.h"
#include "tuner/records.h"
#include "tuner/result.h"

#include <stdlib.h>

enum {
    USUAL_CANDIDATE_RUNS = 40, /* after which a near tie is left at that */
    PROPOSED_AT_ONCE = 32      /* where there is a build, so that they can share it */
};

static const timer_kind printed_timer = {"printed"};

struct tuning {
    const job *of;
    char *signature, *version;
    session held;
    job_runner runner;
};

static autotune_status open_session(tuning *self, const autotune_space *space,
                                    const autotune_options *options) {
    session *held = &self->held;
    request *asked = &held->asked;
    autotune_options *settings = &asked->settings;
    asked->work =
        (autotune_workload){.signature = self->signature, .space = space, .version = self->version};
    TRY(team_open(&asked->ranks, NULL));
    TRY(request_read_options(asked, options, NULL));
    TRY(walk_count(asked->space, &(size_t){0})); /* a bad constraint should cost no run */
    settings->candidate_steps =
        settings->candidate_steps ? settings->candidate_steps : USUAL_CANDIDATE_RUNS;
    held->where = (progress){.settings = settings, .ranks = &asked->ranks};
    held->run = (runner){asked->work, .ranks = &asked->ranks};
    held->run.timer.kind = self->of->time ? &printed_timer : &host_timer;
    held->run.list.usual =
        (tolerance){settings->atol > 0 || settings->rtol > 0, settings->atol, settings->rtol};
    held->drive = (driver){asked, &held->run, &held->where, .other = &self->runner.base};
    TRY(device_open(&held->run.device, "cpu", NULL));
    TRY(key_describe(&held->run, asked->space, settings, &held->entry));
    held->cached = (lookup){asked, &held->cache, held->entry, held->identity, .voice = LOG_INFO};
    return AUTOTUNE_OK;
}

/* Even a cached answer builds, which would spoil another process's search. */
static autotune_status claim_job(session *held) {
    request *asked = &held->asked;
    if (asked->settings.mode == AUTOTUNE_MODE_OFF)
        return AUTOTUNE_OK;
    journal_open(&held->cache, &asked->settings, asked->least_seconds, &asked->ranks, NULL);
    if (vigil_claim(&held->watch, asked, held->cache.cache ? held->cache.path : NULL,
                    json_text_at(held->entry, "key")) == CLAIM_STILL_BUSY)
        return FAIL(AUTOTUNE_ERROR_IO, "another process is still tuning the same command");
    return AUTOTUNE_OK;
}

autotune_status tuning_open(const job *of, const autotune_space *space,
                            const autotune_options *options, tuning **opened) {
    tuning *self = *opened = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("a search");
    self->of = of;
    affinity_restore();
    self->signature = job_quote(of->words, NULL);
    self->version = description_of_job(of, options->trial_timeout_seconds);
    if (!self->signature || !self->version)
        return OUT_OF_MEMORY("a search");
    TRY(open_session(self, space, options));
    TRY(job_vet(of, self->held.asked.baseline));
    TRY(job_runner_open(&self->runner, of, &self->held));
    return claim_job(&self->held);
}

void tuning_close(tuning *self) {
    if (!self)
        return;
    job_runner_close(&self->runner);
    claim_release(&self->held.watch.claim, false);
    session_close(&self->held);
    free(self->signature);
    free(self->version);
    free(self);
}

/* A failure costs us no process, so under new code it is tried again as a wrong candidate is. */
static void choose_losers(lookup *cached) {
    json_t *rows =
        cached->asked->settings.mode == AUTOTUNE_MODE_AUTO
            ? journal_list_own_trials(cached->cache, json_integer_at(cached->found, "id"))
            : NULL;
    for (size_t i = json_array_size(cached->losers); i-- > 0;)
        if (json_text_is(json_array_get(cached->losers, i), "status", "failed"))
            json_array_remove(cached->losers, i);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        int status = text_index(trial_status_names, json_text_at(row, "status"));
        if (status == TRIAL_FAILED || status == TRIAL_TIMEOUT || status == TRIAL_CRASHED)
            json_array_append_new(cached->losers,
                                  json_pack("{sO}", "config", json_object_get(row, "config")));
    }
    json_decref(rows);
}

/* Only building the winner shows whether its code has changed. AUTOTUNE_ERROR_WORKLOAD means that
 * the answer no longer holds. */
static autotune_status vet_answer(tuning *self) {
    session *held = &self->held;
    lookup *cached = &held->cached;
    recheck_finding found = ANSWER_HOLDS;
    TRY(job_runner_settle(&self->runner, json_object_get(cached->found, "config")));
    lookup_find(cached, false);
    if (!cached->found || cached->kin == SAME_RUN)
        return AUTOTUNE_OK;
    if (json_text_is(cached->found, "check", "weak"))
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "the program has changed, and may now be checked");
    if (json_equal(json_object_get(cached->found, "config"), held->asked.baseline))
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "the program has changed, and a knob may now gain");
    choose_losers(cached);
    if (!lookup_is_settled(cached))
        TRY(recheck_answer(held->drive, cached, &held->watch, &found));
    if (found != ANSWER_HOLDS)
        return AUTOTUNE_ERROR_WORKLOAD;
    TRY(job_runner_settle(&self->runner, json_object_get(cached->found, "config")));
    journal_note_recheck(&held->cache, cached->found, held->identity);
    return AUTOTUNE_OK;
}

static autotune_status look_up(tuning *self) {
    lookup *cached = &self->held.cached;
    lookup_find(cached, true);
    autotune_status status = cached->found ? vet_answer(self) : AUTOTUNE_OK;
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    LOG_WARNING("the cached answer no longer holds: %s", autotune_last_error());
    lookup_refuse(cached);
    return AUTOTUNE_OK;
}

static autotune_status narrow(void *context, double seconds) {
    (void)seconds;
    tuning *self = context;
    plan *planned = &self->held.planned;
    log_line(LOG_INFO, "searching for up to %.4g s", planned->outlook.budget_seconds);
    TRY(session_begin_entry(&self->held));
    planned->terms.prepares = self->of->build != NULL;
    planned->source.batch = self->of->build ? PROPOSED_AT_ONCE : 1;
    return AUTOTUNE_OK;
}

static autotune_status store_verdict(tuning *self, size_t winner) {
    session *held = &self->held;
    plan *ended = &held->planned;
    const trial *trials = ended->book.trials;
    json_t *verdict = records_conclude(ended, winner, runner_clock(&held->run) - held->drive.began);
    if (ended->terms.checks && winner != BASELINE) {
        char note[ERROR_MESSAGE_SIZE] = "";
        judge_describe(&self->runner.check,
                       level_coarser(trials[winner].precision, trials[BASELINE].precision), note,
                       sizeof note);
        verdict = json_put(verdict, "check_note", json_from_text(note));
    }
    TRY(session_store(held, verdict));
    journal_note_recheck(&held->cache, held->entry, held->identity);
    return AUTOTUNE_OK;
}

static autotune_status search(tuning *self) {
    session *held = &self->held;
    driver *drive = &held->drive;
    ledger *book = &held->planned.book;
    drive->cache = &held->cache;
    drive->narrow = narrow;
    drive->context = self;
    drive->began = runner_clock(&held->run);
    TRY(driver_run(drive, driver_terms(&held->asked, &held->run), &held->planned));
    size_t winner = standing_winner(book);
    if (winner == NONE)
        return FAIL(AUTOTUNE_ERROR_MEMORY, "nothing fits; of the baseline, %s",
                    json_string_value(book->trials[BASELINE].reason));
    autotune_status status = job_runner_settle(&self->runner, book->trials[winner].config);
    if (status == AUTOTUNE_ERROR_WORKLOAD)
        return FAIL_WITHIN(status, "%s", "the winner could not be built again");
    TRY(status);
    return store_verdict(self, winner);
}

/* Trials are kept if a later search can go on from them. */
static autotune_status abandon(tuning *self, autotune_status status) {
    session *held = &self->held;
    const builder *builds = &self->runner.builds;
    ledger *book = &held->planned.book;
    kept_error cause = {0};
    error_keep(&cause, status);
    if (held->cache.id)
        journal_save(&held->cache, records_of_trials(book, estimate_step_ms(book, BASELINE), true));
    if (held->cache.id && status == AUTOTUNE_ERROR_CANCELLED)
        log_line(LOG_INFO, "interrupted; the same command will go on from the trials so far");
    if (builds->count > 1 || (builds->count && status == AUTOTUNE_ERROR_CANCELLED))
        LOG_WARNING("what is built now may be any candidate; build again before you use it");
    return error_raise(&cause);
}

static autotune_status find_answer(tuning *self, const char **source) {
    session *held = &self->held;
    autotune_mode mode = held->asked.settings.mode;
    if (mode != AUTOTUNE_MODE_OFF)
        TRY(look_up(self));
    bool searches = mode == AUTOTUNE_MODE_AUTO || mode == AUTOTUNE_MODE_RETUNE;
    *source = held->cached.found ? "cache" : searches ? "search" : "baseline";
    if (held->cached.found)
        return AUTOTUNE_OK;
    if (searches)
        return search(self);
    if (mode == AUTOTUNE_MODE_RECORD)
        journal_note_miss(&held->cache, held->entry);
    return job_runner_settle(&self->runner, held->asked.baseline);
}

static json_t *put_line(json_t *result, const char *key, char *line) {
    result = json_put(result, key, line ? json_string(line) : NULL);
    free(line);
    return result;
}

static json_t *add_lines(const tuning *self, json_t *result) {
    const json_t *config = json_object_get(result, "config");
    char **words = job_words(self->of, config);
    result = put_line(result, "command", job_quote(words, config));
    job_free_words(words);
    result = json_put(result, "builds", json_integer((json_int_t)self->runner.builds.count));
    return self->of->build ? put_line(result, "build", builder_quote(&self->runner.builds))
                           : json_put(result, "build", json_null());
}

autotune_status tuning_answer(tuning *self, json_t **result) {
    session *held = &self->held;
    const char *source = NULL;
    autotune_status status = find_answer(self, &source);
    if (status != AUTOTUNE_OK)
        return abandon(self, status);
    const json_t *entry = held->cached.found ? held->cached.found : held->entry;
    if (json_text_is(entry, "check", "weak"))
        LOG_WARNING("no candidate can win: %s", json_text_at(entry, "check_note"));
    *result = add_lines(self, result_describe(source, entry, held->asked.baseline,
                                              &held->planned.book, runner_clock(&held->run)));
    return *result ? AUTOTUNE_OK : OUT_OF_MEMORY("the result");
}
