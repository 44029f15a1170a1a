#include "ops/user_kernel/subprocess.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_OUTPUT = 1 << 16 };

/* Ours, but for the locale: we read what it says, and keep some of that. Free it with free(). */
static char **plain_environment(void) {
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **list = calloc(count + 2, sizeof *list);
    size_t used = 0;
    for (size_t i = 0; list && i < count; i++)
        if (!text_starts_with(environ[i], "LC_ALL="))
            list[used++] = environ[i];
    if (list)
        list[used] = (char *)"LC_ALL=C";
    return list;
}

/* In a process group of its own: a time-out then reaches its children, and Ctrl-C cannot make a
 * good variant look as if it did not compile. */
static int start(const char *const *words, const char *folder, int output, pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    char **environment = plain_environment();
    bool planned =
        environment && !posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) &&
        !posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO) &&
        !posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
        (!folder || !posix_spawn_file_actions_addchdir_np(&files, folder));
    int cause = planned ? posix_spawnp(child, words[0], &files, &attributes, (char *const *)words,
                                       environment)
                        : ENOMEM;
    free(environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return cause;
}

/* Keeps the start of what comes. False if the time runs out before its end. */
static bool drain(int from, double seconds, char *output) {
    double deadline = clock_seconds() + seconds;
    for (size_t used = 0;;) {
        char chunk[4096];
        double left_ms = fmin(fmax(1e3 * (deadline - clock_seconds()), 0), INT32_MAX);
        int ready = poll(&(struct pollfd){from, POLLIN}, 1, (int)left_ms);
        if (ready == 0 || left_ms == 0)
            return false;
        ssize_t got = ready > 0 ? read(from, chunk, sizeof chunk) : -1;
        if (got == 0 || (got < 0 && errno != EINTR))
            return true;
        size_t kept = got < 0 ? 0 : size_min((size_t)got, LONGEST_OUTPUT - used);
        memcpy(output + used, chunk, kept);
        used += kept;
    }
}

/* A process that ignores SIGCHLD never learns the status, and must go by what was made. */
static autotune_status await(pid_t child, const char *name) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(status))
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s died of signal %d", name, WTERMSIG(status));
    return status == 0 ? AUTOTUNE_OK
                       : FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s ended with status %d", name,
                              WEXITSTATUS(status));
}

autotune_status subprocess_run(const char *const *words, const char *folder, double timeout_seconds,
                               char **output) {
    int ends[2];
    pid_t child = 0;
    *output = calloc(LONGEST_OUTPUT + 1, 1);
    if (!*output)
        return OUT_OF_MEMORY("a compiler's messages");
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(AUTOTUNE_ERROR_IO, "cannot run %s: %s", words[0], strerror(errno));
    int cause = start(words, folder, ends[1], &child);
    close(ends[1]);
    bool in_time = cause || drain(ends[0], timeout_seconds, *output);
    close(ends[0]);
    if (cause)
        return FAIL(AUTOTUNE_ERROR_IO, "cannot run %s: %s", words[0], strerror(cause));
    if (!in_time)
        kill(-child, SIGKILL);
    autotune_status status = await(child, words[0]);
    return in_time ? status
                   : FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s ran past the trial time-out of %g s",
                          words[0], timeout_seconds);
}
