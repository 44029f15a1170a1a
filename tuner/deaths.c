/* deaths.c - a search's claim and guard, and what it makes of earlier processes' deaths. */
#include "tuner/search.h"

#include "tuner/notes.h"
#include "tuner/supervisor.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_UNEXPLAINED = 3, /* for one configuration */
    MOST_DEATHS = 20      /* after which a search makes do with the trials that it has */
};

/* A holder's watchdog shows life ten times a second, but a crowded machine can hold it up. */
static const double least_patience = 2;
/* A peer that began just before us ends a little after our own deadline. */
static const double peers_overrun = 1.1;

static bool encloses_itself(const search *self) {
    for (const search *outer = self->enclosing; outer; outer = outer->enclosing)
        if (json_equal(json_object_get(outer->entry, "key"), json_object_get(self->entry, "key")))
            return true;
    return false;
}

/* The leader waits on behalf of all. The other ranks' files only hold their notes. */
static bool take_claim(search *self) {
    team *ranks = &self->run.team;
    const char *cache = self->journal.cache && !encloses_itself(self) ? self->journal.path : NULL;
    const char *key = json_text_at(self->entry, "key");
    claim_outcome outcome = CLAIM_AT_ONCE;
    if (team_is_leader(ranks))
        outcome = claim_take(&self->claim, cache, key,
                             peers_overrun * search_seconds_left(self) + least_patience + 1,
                             fmax(least_patience, self->settings.budget_seconds / 10));
    if (team_any(ranks, outcome == CLAIM_STILL_BUSY))
        return false;
    char name[2 * HASH_TEXT_SIZE];
    snprintf(name, sizeof name, "%s.%d", key, ranks->comm.rank);
    if (!team_is_leader(ranks))
        claim_take(&self->claim, cache, name, 0, 0);
    /* A wait must not leave a hurried answer that passes for one with a whole budget. */
    if (team_any(ranks, outcome == CLAIM_AFTER_WAITING))
        self->began = fmin(runner_clock(&self->run), self->deadline);
    return true;
}

/* Deaths are forgotten when the trainer is rebuilt, or anything else that it runs on changes. */
static void name_search(search *self, char id[HASH_TEXT_SIZE]) {
    hash sum = {0};
    const char *name = NULL;
    json_t *version = NULL;
    hash_text(&sum, json_text_at(self->entry, "key"));
    hash_text(&sum, self->executable);
    json_object_foreach(json_object_get(self->entry, "validators"), name, version) {
        hash_text(&sum, json_is_string(version) ? json_string_value(version) : "");
    }
    hash_format(&sum, id);
    json_t *leaders = team_share(&self->run.team, 0, json_pack("{ss}", "id", id));
    if (leaders)
        snprintf(id, HASH_TEXT_SIZE, "%s", json_text_at(leaders, "id"));
    json_decref(leaders);
}

static void read_deaths(search *self, const char *id) {
    const int files[] = {claim_file(&self->claim), self->notebook};
    team *ranks = &self->run.team;
    json_t *own = json_object();
    for (size_t i = 0; i < 2; i++) {
        json_t *notes = notes_read(files[i], 0);
        notes_add_deaths(own, notes, id);
        json_decref(notes);
    }
    self->deaths = json_object();
    for (int from = -1;
         (from = team_first(ranks, ranks->comm.rank > from && json_object_size(own) > 0)) >= 0;) {
        json_t *theirs = team_share(ranks, from, json_incref(own));
        notes_merge_deaths(self->deaths, theirs);
        json_decref(theirs);
    }
    json_decref(own);
}

static guard *enclosing_guard(search *self) {
    search *outer = self->enclosing;
    while (outer && !outer->run.guard.armed)
        outer = outer->enclosing;
    return outer ? &outer->run.guard : NULL;
}

bool search_claim(search *self) {
    char id[HASH_TEXT_SIZE];
    if (!take_claim(self))
        return false;
    name_search(self, id);
    self->notebook = supervisor_open_notebook();
    read_deaths(self, id);
    guard_arm(&self->run.guard, enclosing_guard(self), id, claim_file(&self->claim),
              self->notebook);
    return true;
}

void search_release(search *self, bool finished) {
    bool has_deaths = json_object_size(self->deaths) > 0 || self->ruined;
    if (finished)
        guard_note_finish(&self->run.guard);
    bool has_notebook = self->run.guard.armed && self->notebook >= 0;
    guard_disarm(&self->run.guard);
    if (has_notebook)
        close(self->notebook);
    claim_release(&self->claim, has_deaths && !finished);
    json_decref(self->deaths);
    self->deaths = NULL;
}

static bool is_fatal(const json_t *death) {
    return json_object_get(death, "status") ||
           json_number_at(death, "unexplained") >= MOST_UNEXPLAINED;
}

bool search_died_in(const search *self, const json_t *config) {
    const char *name = NULL;
    json_t *death = NULL;
    json_object_foreach(self->deaths, name, death) {
        if (is_fatal(death) && json_equal(json_object_get(death, "config"), config))
            return FAIL(true, "%s",
                        json_object_get(death, "status") ? json_text_at(death, "reason")
                                                         : "the process keeps dying in it");
    }
    return false;
}

static void bury(trial *dead, const json_t *death) {
    int count = (int)json_number_at(death, "unexplained");
    dead->inherited = true;
    if (json_object_get(death, "status"))
        trial_conclude(dead,
                       strcmp(json_text_at(death, "status"), "timeout") == 0 ? TRIAL_TIMEOUT
                                                                             : TRIAL_CRASHED,
                       "%s", json_text_at(death, "reason"));
    else
        trial_conclude(dead, is_fatal(death) ? TRIAL_SKIPPED : TRIAL_POSTPONED,
                       "the process died %d time%s in this trial, for no known reason", count,
                       count == 1 ? "" : "s");
}

autotune_status search_add_deaths(search *self) {
    int *point = point_new(self->space);
    autotune_status status = point ? AUTOTUNE_OK : AUTOTUNE_ERROR_MEMORY;
    const char *name = NULL;
    json_t *death = NULL;
    json_object_foreach(self->deaths, name, death) {
        if (status != AUTOTUNE_OK ||
            !point_from_json(self->space, json_object_get(death, "config"), point) ||
            strategy_has_tried(&self->chooser, point))
            continue;
        status = search_add_trial(self, point);
        if (status == AUTOTUNE_OK)
            bury(&self->trials[self->trial_count - 1], death);
    }
    free(point);
    return status;
}

bool search_has_died_too_often(const search *self) {
    return json_object_size(self->deaths) >= MOST_DEATHS;
}
