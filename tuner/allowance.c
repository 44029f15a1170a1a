/* allowance.c - how much one process may search in all, so that a trainer with a thousand shapes
 * does not spend its life tuning. */
#include "tuner/search.h"

#include "tuner/notes.h"
#include "tuner/supervisor.h"

#include <unistd.h>

static const double budgets_allowed = 10;
static const double least_share = 0.1; /* of a budget: that a search needs, and is charged */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double spent_seconds, spent_budgets;

static double seconds_allowed(const autotune_options *settings) {
    pthread_mutex_lock(&lock);
    double seconds = settings->total_budget_seconds > 0
                         ? settings->total_budget_seconds - spent_seconds
                         : (budgets_allowed - spent_budgets) * settings->budget_seconds;
    pthread_mutex_unlock(&lock);
    return seconds;
}

static bool supervisor_has_had_enough(void) {
    int notebook = supervisor_open_notebook();
    json_t *notes = notes_read(notebook, 0);
    bool enough = notes_mention(notes, "enough");
    json_decref(notes);
    if (notebook >= 0)
        close(notebook);
    return enough;
}

bool search_is_allowed(search *self) {
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (self->enclosing)
        return search_seconds_left(self) > 0;
    const autotune_options *settings = &self->settings;
    bool enough = team_any(&self->run.team, supervisor_has_had_enough());
    double seconds = -team_max(&self->run.team, -seconds_allowed(settings));
    double least = least_share * settings->budget_seconds;
    if (settings->total_budget_seconds > 0)
        least = fmin(least, least_share * settings->total_budget_seconds);
    self->deadline = self->nested_deadline = fmin(self->deadline, seconds);
    if (!enough && !team_any(&self->run.team, seconds < 0.999 * least))
        return true;
    if (!atomic_flag_test_and_set(&told))
        LOG_WARNING("%s, so what is not in the cache now runs its baseline; `autotune-db inspect "
                    "--misses` lists those",
                    enough
                        ? "trials have ended this program too many times"
                        : "this process has spent its time for searching (AUTOTUNE_TOTAL_BUDGET)");
    return false;
}

void search_charge(const search *self) {
    double seconds = runner_clock(&self->run);
    if (self->enclosing)
        return;
    pthread_mutex_lock(&lock);
    spent_seconds += seconds;
    if (self->settings.total_budget_seconds == 0) /* one with its own total counts in seconds */
        spent_budgets += fmax(least_share, seconds / self->settings.budget_seconds);
    pthread_mutex_unlock(&lock);
}
