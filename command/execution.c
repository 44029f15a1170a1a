#include "command/execution.h"

#include "base/clock.h"
#include "base/error.h"
#include "command/lines.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { NAP_MS = 100 };

/* A longer one means that we were suspended, and kept the program waiting. */
static const double longest_nap = 1;

static news tell(const execution *self, lines *said, char byte, double seconds) {
    const char *line = lines_add(said, byte);
    return line && self->hear ? self->hear(self->listener, line, said->is_redrawn, seconds)
                              : NO_NEWS;
}

static autotune_status follow(execution *self, child *program, lines *said) {
    double seconds = 0;
    double stepped_at = 0;
    double asked_at = 0;
    size_t steps = 0;
    for (double then = clock_seconds(); !program->has_ended;) {
        char text[4096];
        size_t size = child_read(program, text, sizeof text, NAP_MS);
        double now = clock_seconds();
        seconds += fmin(now - then, longest_nap);
        then = now;
        self->longest_step = fmax(self->longest_step, seconds - stepped_at);
        for (size_t i = 0; i < size; i++) {
            news heard = tell(self, said, text[i], seconds);
            if (heard == ENOUGH)
                return AUTOTUNE_OK;
            steps += heard == A_STEP;
            stepped_at = heard == A_STEP ? seconds : stepped_at;
        }
        if (now > asked_at + 1e-3 * NAP_MS) {
            asked_at = now;
            TRY(self->may_go_on(self->asker));
        }
        double for_a_step = self->most_seconds_a_step + (steps < 2 ? self->grace_seconds : 0);
        double in_all = self->most_seconds + self->grace_seconds;
        bool is_silent = seconds - stepped_at > for_a_step;
        if (!program->has_ended && (is_silent || seconds > in_all)) {
            self->status = TRIAL_TIMEOUT;
            return FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s %s %.3g s (--timeout)", self->name,
                        is_silent ? "hung for" : "was not done after",
                        is_silent ? for_a_step : in_all);
        }
    }
    tell(self, said, '\n', seconds);
    return AUTOTUNE_OK;
}

static autotune_status read_ending(execution *self) {
    int status = self->how.status;
    if (self->how.start_error)
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "cannot run %s: %s", self->words[0],
                    strerror(self->how.start_error));
    if (WIFSIGNALED(status)) {
        self->status = TRIAL_CRASHED;
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s died of signal %d (%s%s)", self->name,
                    WTERMSIG(status), strsignal(WTERMSIG(status)),
                    WTERMSIG(status) == SIGKILL ? ", as for lack of memory" : "");
    }
    return status == 0 ? AUTOTUNE_OK
                       : FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s ended with status %d", self->name,
                              WEXITSTATUS(status));
}

static autotune_status run_and_explain(execution *self, lines *said) {
    child program;
    TRY(child_start(&program, self->words, self->variables));
    autotune_status status = follow(self, &program, said);
    self->how = child_stop(&program);
    if (status == AUTOTUNE_OK && program.has_ended)
        status = read_ending(self);
    if (status == AUTOTUNE_OK && self->conclude)
        status = self->conclude(self->listener, program.has_ended);
    lines_add(said, '\n');
    if (status == AUTOTUNE_ERROR_WORKLOAD && !self->how.start_error)
        lines_explain(said);
    return status;
}

autotune_status execution_run(execution *self) {
    lines *said = calloc(1, sizeof *said);
    self->status = TRIAL_FAILED;
    autotune_status status = said ? run_and_explain(self, said) : OUT_OF_MEMORY("a line");
    self->status = status == AUTOTUNE_OK ? TRIAL_OK : self->status;
    free(said);
    return status;
}
