#include "cli/progress.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/interrupt.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char erase_to_end[] = "\033[K";
static double shown_at; /* 0 while the line is clear */

static bool is_watched(void) {
    const char *terminal = text_from_environment("TERM");
    return isatty(STDERR_FILENO) && log_threshold() == LOG_INFO &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

void progress_show(const char *format, ...) {
    if (clock_seconds() - shown_at < 0.1 || !is_watched())
        return;
    shown_at = clock_seconds();
    char line[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    /* The cursor goes back, so that a warning writes over the line and not after it. */
    fprintf(stderr, "%.*s%s\r", window.ws_col ? window.ws_col - 1 : 79, line, erase_to_end);
}

void progress_clear(void) {
    if (shown_at > 0)
        fputs(erase_to_end, stderr);
    shown_at = 0;
}

void progress_of_records(const char *activity, size_t done, size_t total) {
    enum { FEWEST_WORTH_SHOWING = 1000 };
    if (done >= FEWEST_WORTH_SHOWING && total)
        progress_show("%s: %zu of %zu", activity, done, total);
    else if (done >= FEWEST_WORTH_SHOWING)
        progress_show("%s: %zu", activity, done);
}

int progress_of_search(void *user, const autotune_progress *progress) {
    (void)user;
    if (strcmp(progress->phase, "done") == 0)
        progress_clear();
    else if (progress->best_ms > 0)
        progress_show("%s: %zu trials, best %.4g ms (%.2fx), at most %.0f s left", progress->phase,
                      progress->trials, progress->best_ms,
                      progress->baseline_ms / progress->best_ms, progress->seconds_left);
    else
        progress_show("%s: at most %.0f s left", progress->phase, progress->seconds_left);
    return interrupt_is_pending();
}
