#include "tuner/allowance.h"

#include "base/log.h"
#include "tuner/guard/notes.h"
#include "tuner/guard/supervisor.h"

#include <unistd.h>

static const double budgets_allowed = 10;
static const double least_share = 0.1; /* of a budget: that a search needs, and is charged */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double spent_seconds, spent_budgets;

static double seconds_allowed(request *asked, double budget) {
    double total = asked->settings.total_budget_seconds;
    pthread_mutex_lock(&lock);
    double seconds = total > 0 ? total - spent_seconds : (budgets_allowed - spent_budgets) * budget;
    pthread_mutex_unlock(&lock);
    return -team_max(&asked->ranks, -seconds);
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

bool allowance_grant(request *asked) {
    static atomic_flag told = ATOMIC_FLAG_INIT;
    double total = asked->settings.total_budget_seconds;
    double needed = least_share * fmin(asked->least_seconds, total > 0 ? total : INFINITY);
    bool enough = team_any(&asked->ranks, supervisor_has_had_enough());
    double seconds = seconds_allowed(asked, asked->least_seconds);
    asked->least_seconds = fmin(asked->least_seconds, seconds);
    asked->most_seconds = fmin(asked->most_seconds, seconds_allowed(asked, asked->most_seconds));
    if (!enough && !team_any(&asked->ranks, seconds < 0.999 * needed))
        return true;
    if (!atomic_flag_test_and_set(&told))
        LOG_WARNING("%s, so what is not in the cache now runs its baseline; `autotune-db inspect "
                    "--misses` lists those",
                    enough
                        ? "trials have ended this program too many times"
                        : "this process has spent its time for searching (AUTOTUNE_TOTAL_BUDGET)");
    return false;
}

void allowance_charge(const request *asked, double seconds, double budget_seconds) {
    const autotune_options *settings = &asked->settings;
    double whole = settings->budget_seconds > 0 ? settings->budget_seconds : budget_seconds;
    pthread_mutex_lock(&lock);
    spent_seconds += seconds;
    if (settings->total_budget_seconds == 0) /* one with its own total counts in seconds */
        spent_budgets += fmax(least_share, seconds / whole);
    pthread_mutex_unlock(&lock);
}
