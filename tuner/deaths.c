#include "tuner/deaths.h"

#include "tuner/cache/identity.h"
#include "tuner/guard/notes.h"
#include "tuner/guard/supervisor.h"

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

/* The leader waits on behalf of all. The other ranks' files only hold their notes. */
claim_outcome vigil_claim(vigil *self, request *asked, const char *cache, const char *key) {
    team *ranks = &asked->ranks;
    claim_outcome outcome = CLAIM_AT_ONCE;
    if (team_is_leader(ranks))
        outcome = claim_take(&self->claim, cache, key,
                             peers_overrun * asked->most_seconds + least_patience + 1,
                             fmax(least_patience, asked->least_seconds / 10));
    outcome = (claim_outcome)team_max(ranks, outcome);
    char name[2 * HASH_TEXT_SIZE];
    snprintf(name, sizeof name, "%s.%d", key, ranks->comm.rank);
    if (!team_is_leader(ranks) && outcome != CLAIM_STILL_BUSY)
        claim_take(&self->claim, cache, name, 0, 0);
    return outcome;
}

/* Deaths are forgotten when the trainer is rebuilt, or anything else that it runs on changes. */
static void name_search(team *ranks, const json_t *entry, const char *identity,
                        char id[HASH_TEXT_SIZE]) {
    hash sum = {0};
    const char *name = NULL;
    json_t *version = NULL;
    hash_text(&sum, json_text_at(entry, "key"));
    hash_bytes(&sum, identity, CODE_DIGITS);
    json_object_foreach(json_object_get(entry, "validators"), name, version) {
        hash_text(&sum, json_is_string(version) ? json_string_value(version) : "");
    }
    hash_format(&sum, id);
    json_t *leaders = team_share(ranks, 0, json_pack("{ss}", "id", id));
    if (leaders)
        snprintf(id, HASH_TEXT_SIZE, "%s", json_text_at(leaders, "id"));
    json_decref(leaders);
}

static void read_deaths(vigil *self, team *ranks, const char *id) {
    const int files[] = {claim_file(&self->claim), self->notebook};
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

void vigil_begin(vigil *self, runner *run, guard *enclosing, const json_t *entry,
                 const char *identity) {
    char id[HASH_TEXT_SIZE];
    name_search(run->ranks, entry, identity, id);
    self->notebook = supervisor_open_notebook();
    read_deaths(self, run->ranks, id);
    guard_arm(&run->guard, enclosing, id, claim_file(&self->claim), self->notebook);
}

void vigil_end(vigil *self, guard *armed, bool finished, bool ruined) {
    bool has_deaths = json_object_size(self->deaths) > 0 || ruined;
    if (finished)
        guard_note_finish(armed);
    bool has_notebook = armed->armed && self->notebook >= 0;
    guard_disarm(armed);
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

bool deaths_include(const vigil *self, const json_t *config) {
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

autotune_status deaths_add_trials(const vigil *self, plan *to) {
    const char *name = NULL;
    json_t *death = NULL;
    json_object_foreach(self->deaths, name, death) {
        trial *dead = NULL;
        TRY(proposals_add(&to->source, &to->book, json_object_get(death, "config"), &dead));
        if (dead)
            bury(dead, death);
    }
    return AUTOTUNE_OK;
}

bool deaths_are_too_many(const vigil *self) {
    return json_object_size(self->deaths) >= MOST_DEATHS;
}
