#include "command/child.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "tuner/guard/descendants.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GRACE_MS = 1000 }; /* between SIGTERM and SIGKILL */

int child_become(char *const *words, const json_t *variables) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)variables, name, value) {
        if (setenv(name, json_string_value(value), 1) != 0)
            return errno;
    }
    execvp(words[0], words);
    return errno;
}

static _Noreturn void tell_and_exit(int report, ending how) {
    _exit(write(report, &how, sizeof how) < 0);
}

static _Noreturn void be_program(char *const *words, const json_t *variables, int output,
                                 int report) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    setenv("PYTHONUNBUFFERED", "1", 0); /* for a script that sends it through a pipe of its own */
    setenv("PAGER", "cat", 1);          /* it has a terminal, but nobody to turn the page */
    setenv("GIT_PAGER", "cat", 1);
    bool is_wired = dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
                    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0;
    tell_and_exit(report, (ending){is_wired ? child_become(words, variables) : errno});
}

/* The program stays unreaped, so that its group's number cannot go to another. */
static bool await_end_or_stop(pid_t program, const sigset_t *awaited) {
    for (siginfo_t ended = {0}; sigwaitinfo(awaited, NULL) != SIGTERM;)
        while (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid) {
            if (ended.si_pid == program)
                return true;
            waitpid(ended.si_pid, NULL, 0);
        }
    return false;
}

/* In a session of its own, beyond the reach of what is sent to our group. */
static _Noreturn void be_keeper(char *const *words, const json_t *variables, int output, int report,
                                const sigset_t *awaited) {
    setsid();
    prctl(PR_SET_NAME, "keeper"); /* or `pkill -9 autotune` would reach it */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGTERM, SIG_DFL);
    double began = clock_seconds();
    pid_t program = fork();
    if (program == 0)
        be_program(words, variables, output, report);
    if (program < 0)
        tell_and_exit(report, (ending){errno});
    setpgid(program, program);
    bool has_ended = await_end_or_stop(program, awaited);
    ending how = {.status = SIGTERM, .seconds = clock_seconds() - began};
    kill(-program, SIGTERM);
    if (!has_ended) /* most go at once, which spares a search of all processes */
        sigtimedwait(awaited, NULL, &(struct timespec){.tv_nsec = 10000000});
    waitpid(program, &how.status, WNOHANG);
    descendants_end(SIGTERM, GRACE_MS);
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    how.peak_bytes = 1024 * (size_t)used.ru_maxrss;
    tell_and_exit(report, how);
}

/* It is wide, so that no progress bar is cut to fit. Where there is none to have, a pipe will do.
 */
static bool open_terminal(int ends[2]) {
    struct termios raw = {.c_cflag = CREAD | B38400};
    cfmakeraw(&raw);
    if (openpty(&ends[0], &ends[1], NULL, &raw, &(struct winsize){50, 400}) != 0)
        return pipe2(ends, O_CLOEXEC) == 0;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}

static pid_t fork_keeper(char *const *words, const json_t *variables, const int output[2],
                         int report) {
    sigset_t awaited;
    sigset_t before;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, there would be no status to wait for */
    sigprocmask(SIG_BLOCK, &awaited, &before);
    pid_t parent = getpid();
    pid_t keeper = fork();
    if (keeper == 0) {
        close(output[0]);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        if (getppid() != parent)
            _exit(1);
        be_keeper(words, variables, output[1], report, &awaited);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return keeper;
}

autotune_status child_start(child *self, char *const *words, const json_t *variables) {
    int output[2] = {-1, -1};
    int report[2] = {-1, -1};
    bool is_open = open_terminal(output) && pipe2(report, O_CLOEXEC) == 0 &&
                   fcntl(output[0], F_SETFL, O_NONBLOCK) == 0;
    *self = (child){is_open ? fork_keeper(words, variables, output, report[1]) : -1, output[0],
                    report[0]};
    int cause = errno;
    close(output[1]);
    close(report[1]);
    if (self->keeper > 0)
        return AUTOTUNE_OK;
    close(output[0]);
    close(report[0]);
    return FAIL(AUTOTUNE_ERROR_IO, "cannot start a process: %s", strerror(cause));
}

size_t child_read(child *self, char *text, size_t size, int ms) {
    struct pollfd files[] = {{self->output, POLLIN}, {self->report, POLLIN}};
    if (poll(files, COUNT_OF(files), ms) <= 0)
        return 0;
    ssize_t got = read(self->output, text, size);
    self->has_ended = got <= 0 && files[1].revents;
    return got > 0 ? (size_t)got : 0;
}

ending child_stop(child *self) {
    ending how = {.status = SIGKILL}; /* which the program gets if its keeper is killed */
    kill(self->keeper, SIGTERM);
    close(self->output); /* so that it cannot block on its last words */
    while (waitpid(self->keeper, NULL, 0) < 0 && errno == EINTR)
        continue;
    if (read(self->report, &how, sizeof how) < 0)
        how.start_error = errno;
    close(self->report);
    return how;
}
