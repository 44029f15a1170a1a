/* supervisor.c - the supervisor's own process.
 *
 * Its notebook is a file in memory, which its descendants find through an environment variable and
 * /proc. So it needs no disk, survives a launcher that closes descriptors, and leaves nothing. */
#include "tuner/guard/supervisor.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "tuner/guard/descendants.h"
#include "tuner/guard/notes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define VARIABLE "AUTOTUNE_SUPERVISOR"
#define NOTEBOOK "autotune-notebook"

enum { MOST_RESTARTS = 40, GRACE_MS = 10000, WAKE = SIGURG /* which nothing else minds */ };

typedef struct supervisor {
    const char *file;
    char *const *argv;
    int notebook;
    sigset_t awaited, callers_mask;
    struct sigaction callers_child_action;
    pid_t child;
    size_t first_note; /* the offset at which this child's notes start */
    int stop_signal;   /* that somebody sent to end the job, or 0 */
} supervisor;

int supervisor_open_notebook(void) {
    const char *path = text_from_environment(VARIABLE);
    char target[64] = "";
    /* The variable may have outlived its process, or come from another machine. */
    if (!path || readlink(path, target, sizeof target - 1) < 0 ||
        !strstr(target, "memfd:" NOTEBOOK))
        return -1;
    return open(path, O_RDWR | O_APPEND | O_CLOEXEC);
}

bool supervisor_wake(void) {
    const char *path = text_from_environment(VARIABLE);
    long process = path && strncmp(path, "/proc/", 6) == 0 ? strtol(path + 6, NULL, 10) : 0;
    return process > 0 && kill((pid_t)process, WAKE) == 0;
}

static void restore_callers_signals(const supervisor *self) {
    sigaction(SIGCHLD, &self->callers_child_action, NULL);
    sigprocmask(SIG_SETMASK, &self->callers_mask, NULL);
}

static _Noreturn void become_command(const supervisor *self, pid_t parent, int report) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    restore_callers_signals(self);
    if (getppid() == parent)
        execvp(self->file, self->argv);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) > 0 ? 127 : 126);
}

/* A pipe that closes on exec tells a command that never started from one that failed. */
static autotune_status start(supervisor *self) {
    int report[2];
    int cause = 0;
    pid_t parent = getpid();
    if (pipe2(report, O_CLOEXEC) != 0)
        return FAIL(AUTOTUNE_ERROR_IO, "cannot run %s: %s", self->file, strerror(errno));
    self->first_note = (size_t)lseek(self->notebook, 0, SEEK_END);
    self->child = fork();
    if (self->child == 0)
        become_command(self, parent, report[1]);
    if (self->child < 0)
        cause = errno;
    close(report[1]);
    if (read(report[0], &cause, sizeof cause) > 0)
        waitpid(self->child, NULL, 0);
    close(report[0]);
    return cause ? FAIL(AUTOTUNE_ERROR_IO, "cannot run %s: %s", self->file, strerror(cause))
                 : AUTOTUNE_OK;
}

static bool asks_to_stop(int number) {
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
}

static void handle(supervisor *self, const siginfo_t *signal_info) {
    int number = signal_info->si_signo;
    if (number == WAKE) {
        json_t *notes = notes_read(self->notebook, self->first_note);
        if (notes_mention(notes, "stuck"))
            kill(self->child, SIGKILL);
        json_decref(notes);
        return;
    }
    if (asks_to_stop(number))
        self->stop_signal = number;
    /* The terminal has sent its Ctrl-C to the command too. */
    if (signal_info->si_code != SI_KERNEL || (number != SIGINT && number != SIGQUIT))
        kill(self->child, number);
}

static int wait_for_command(supervisor *self) {
    for (;;) {
        siginfo_t signal_info;
        int status = 0;
        int number = sigwaitinfo(&self->awaited, &signal_info);
        if (number > 0 && number != SIGCHLD)
            handle(self, &signal_info);
        for (pid_t ended; number == SIGCHLD && (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == self->child)
                return status;
    }
}

/* We saw how the command ended, even if it had no chance to say. But SIGKILL explains nothing. */
static void explain(const supervisor *self, json_t *death, int status) {
    char event[128];
    if (json_object_get(death, "status") || json_number_at(death, "pid") != self->child ||
        (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
        return;
    snprintf(event, sizeof event, NOTE_DEATH("crashed", "it ended the process with %s %d"),
             WIFSIGNALED(status) ? "signal" : "status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    char *subject = notes_subject(json_text_at(death, "search"), json_object_get(death, "config"));
    notes_write(self->notebook, subject, event);
    free(subject);
}

static bool died_in_a_trial(const supervisor *self, int status) {
    if (self->stop_signal || (WIFSIGNALED(status) && asks_to_stop(WTERMSIG(status))))
        return false;
    json_t *notes = notes_read(self->notebook, self->first_note);
    json_t *deaths = json_object();
    notes_add_deaths(deaths, notes, NULL);
    const char *name = NULL;
    json_t *death = NULL;
    json_object_foreach(deaths, name, death) {
        char config[512];
        explain(self, death, status);
        LOG_WARNING("restarting after the trial of %s: %s",
                    json_format_pairs(json_object_get(death, "config"), config, sizeof config),
                    json_object_get(death, "status") ? json_text_at(death, "reason")
                                                     : "the process ended");
    }
    bool died = json_object_size(deaths) > 0;
    json_decref(deaths);
    json_decref(notes);
    return died;
}

static _Noreturn void end_as(int status) {
    if (WIFSIGNALED(status)) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, WTERMSIG(status));
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* the command's core is the one to keep */
        prctl(PR_SET_DUMPABLE, 0);
        signal(WTERMSIG(status), SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &one, NULL);
        raise(WTERMSIG(status));
    }
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

static _Noreturn void supervise(supervisor *self) {
    for (int restarts = 0;; restarts++) {
        int status = wait_for_command(self);
        if (restarts == MOST_RESTARTS || !died_in_a_trial(self, status)) {
            if (self->stop_signal || WIFSIGNALED(status))
                descendants_end(SIGTERM, GRACE_MS);
            end_as(status);
        }
        descendants_end(SIGKILL, 0);
        if (restarts + 1 == MOST_RESTARTS)
            notes_write(self->notebook, "\n", NOTE_ENOUGH);
        if (start(self) != AUTOTUNE_OK) {
            LOG_WARNING("%s", autotune_last_error());
            end_as(status);
        }
    }
}

/* Signals are blocked and waited for, so there is no handler and no race. */
static void take_signals(supervisor *self) {
    static const int numbers[] = {SIGCHLD, WAKE,    SIGHUP,  SIGINT, SIGQUIT,
                                  SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    sigemptyset(&self->awaited);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&self->awaited, numbers[i]);
    sigprocmask(SIG_BLOCK, &self->awaited, &self->callers_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &self->callers_child_action);
}

autotune_status supervisor_run(const char *file, char *const *argv) {
    supervisor self = {file, argv, memfd_create(NOTEBOOK, MFD_CLOEXEC)};
    char path[64];
    if (self.notebook < 0)
        return FAIL(AUTOTUNE_ERROR_IO, "cannot make the supervisor's notebook: %s",
                    strerror(errno));
    fcntl(self.notebook, F_SETFL, O_APPEND);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), self.notebook);
    int check = setenv(VARIABLE, path, 1) == 0 ? supervisor_open_notebook() : -1;
    autotune_status status = FAIL(AUTOTUNE_ERROR_IO, "cannot supervise without %s", path);
    if (check >= 0) {
        close(check);
        take_signals(&self);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        status = start(&self);
        if (status == AUTOTUNE_OK)
            supervise(&self);
        prctl(PR_SET_CHILD_SUBREAPER, 0);
        restore_callers_signals(&self);
    }
    unsetenv(VARIABLE);
    close(self.notebook);
    return status;
}

/* One rank cannot be restarted alone. */
static bool is_one_of_several_ranks(void) {
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE",
                                        "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (text_from_environment(sizes[i]) && strcmp(text_from_environment(sizes[i]), "1") != 0)
            return true;
    return false;
}

/* A debugger would be left watching the supervisor. */
static bool is_traced(void) {
    char line[128];
    long tracer = 0;
    FILE *file = fopen("/proc/self/status", "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "TracerPid:", 10) == 0)
            tracer = strtol(line + 10, NULL, 10);
    if (file)
        fclose(file);
    return tracer != 0;
}

autotune_status autotune_supervise(int argc, char **argv) {
    if (argc < 1 || !argv || !argv[0] || argv[argc])
        return INVALID("autotune_supervise() takes main's own argc and argv");
    if (text_from_environment(VARIABLE) || is_one_of_several_ranks() || is_traced())
        return AUTOTUNE_OK;
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return FAIL(AUTOTUNE_ERROR_IO, "cannot find this program's file: %s", strerror(errno));
    return supervisor_run(program, argv);
}
