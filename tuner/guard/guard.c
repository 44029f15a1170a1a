#include "tuner/guard/guard.h"

#include "base/array.h"
#include "base/log.h"
#include "tuner/guard/notes.h"
#include "tuner/guard/supervisor.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TICK_MS = 100, RESTART_PATIENCE_MS = 30000 };

static void note(const guard *self, const char *subject, const char *event) {
    for (size_t i = 0; i < COUNT_OF(self->files); i++)
        notes_write(self->files[i], subject, event);
}

static void note_death(void *owner, const char *event) {
    guard *self = owner;
    const char *subject = self->blamed;
    const char *none = NULL;
    /* The first cause is the one to tell: a handler for one signal often ends in another. */
    if (subject && atomic_compare_exchange_strong(&self->noted, &none, subject))
        note(self, subject, event);
}

static bool ask_for_restart(const guard *self) {
    notes_write(self->files[1], self->blamed, NOTE_STUCK);
    return self->files[1] >= 0 && supervisor_wake();
}

static void report_hang(guard *self) {
    note_death(self, NOTE_DEATH("timeout", "it hung past the trial time-out"));
    if (!ask_for_restart(self))
        LOG_WARNING("a trial has run for over %g s. If it has hung, end this job and run it again: "
                    "%s",
                    (double)self->limit_seconds,
                    self->files[0] >= 0 ? "the search will go on without it"
                                        : "under `autotune run`, the search goes on without it");
}

/* It counts its own ticks and reads no clock, so a job that was suspended has not hung. */
static void *watch(void *user) {
    guard *self = user;
    struct pollfd wake = {self->wake, POLLIN, 0};
    unsigned long beats = 0;
    double still_seconds = 0;
    bool hung = false;
    while (poll(&wake, 1, TICK_MS) <= 0) {
        bool moved = beats != self->beats;
        double limit = self->limit_seconds;
        beats = self->beats;
        still_seconds = moved ? 0 : still_seconds + 1e-3 * TICK_MS;
        bool late = limit > 0 && still_seconds > limit && self->blamed;
        if (late && !hung)
            report_hang(self);
        hung = late;
        if (!hung && self->files[0] >= 0)
            futimens(self->files[0], NULL);
    }
    return NULL;
}

/* The thread takes no signals: they are the trainer's. Without it, hangs just go unnoticed. */
static void start_watchdog(guard *self) {
    sigset_t all;
    sigfillset(&all);
    self->wake = eventfd(0, EFD_CLOEXEC);
    pthread_sigmask(SIG_SETMASK, &all, &self->trap.blocked);
    if (self->wake >= 0 && pthread_create(&self->watchdog, NULL, watch, self) != 0) {
        close(self->wake);
        self->wake = -1;
    }
    pthread_sigmask(SIG_SETMASK, &self->trap.blocked, NULL);
}

void guard_arm(guard *self, guard *enclosing, const char *search_id, int file, int notebook) {
    *self = (guard){
        .armed = true,
        .files = {file, notebook},
        .trap = {note_death, self, enclosing ? &enclosing->trap : NULL, getpid(), pthread_self()}};
    snprintf(self->search_id, sizeof self->search_id, "%s", search_id);
    start_watchdog(self);
    traps_add(&self->trap);
}

void guard_disarm(guard *self) {
    if (!self->armed)
        return;
    guard_end_check(self);
    traps_remove(&self->trap);
    if (self->wake >= 0) {
        eventfd_write(self->wake, 1);
        pthread_join(self->watchdog, NULL);
        close(self->wake);
    }
    for (size_t i = 0; i < self->suspect_count; i++) {
        json_decref(self->suspects[i].config);
        free(self->suspects[i].subject);
    }
    free(self->suspects);
    self->armed = false;
}

/* NULL without memory, which leaves a death unexplained. */
static const char *subject_for(guard *self, const json_t *config) {
    for (size_t i = self->suspect_count; i-- > 0;)
        if (self->suspects[i].config == config)
            return self->suspects[i].subject;
    known_config *added = ARRAY_PUSH(self->suspects, self->suspect_count);
    if (added)
        *added =
            (known_config){json_incref((json_t *)config), notes_subject(self->search_id, config)};
    return added ? added->subject : NULL;
}

void guard_blame(guard *self, const json_t *config) {
    if (self->armed)
        self->blamed = config ? subject_for(self, config) : NULL;
}

void guard_begin_check(guard *self, const json_t *config) {
    if (!self->armed)
        return;
    self->unchecked = subject_for(self, config);
    note(self, self->unchecked, NOTE_BEGAN);
}

void guard_end_check(guard *self) {
    if (self->armed)
        note(self, self->unchecked, NOTE_CLEARED);
    self->unchecked = NULL;
}

void guard_limit_time(guard *self, double seconds) {
    self->beats++;
    self->limit_seconds = seconds;
}

guard_pause guard_suspend(guard *self) {
    guard_pause paused = self ? (guard_pause){self->blamed, self->limit_seconds} : (guard_pause){0};
    guard_resume(self, (guard_pause){0});
    return paused;
}

void guard_resume(guard *self, guard_pause paused) {
    if (!self)
        return;
    self->blamed = paused.blamed;
    guard_limit_time(self, paused.limit_seconds);
}

void guard_note_life(guard *self) {
    if (self->armed && self->noted)
        note(self, atomic_exchange(&self->noted, NULL), NOTE_SURVIVED);
}

void guard_note_ruin(guard *self, const char *reason) {
    if (!self->armed || !self->blamed)
        return;
    json_t *text = json_from_text(reason);
    char *quoted = json_to_text(text, JSON_ENCODE_ANY);
    char *event = NULL;
    if (quoted && asprintf(&event, "\"reason\":%s," NOTE_EVENT("crashed"), quoted) > 0) {
        note(self, self->blamed, event);
        free(event);
    }
    free(quoted);
    json_decref(text);
    if (!ask_for_restart(self))
        return;
    for (int waited = 0; waited < RESTART_PATIENCE_MS; waited += TICK_MS)
        poll(NULL, 0, TICK_MS);
}

void guard_note_finish(guard *self) {
    if (self->armed)
        note(self, subject_for(self, NULL), NOTE_FINISHED);
}
