#include "tests/support/programs.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t start_program(const char *line, const char *out, const char *err) {
    const char *folder = line[0] == '/' ? "" : BUILD_DIR "/";
    char *rest = NULL;
    char *words[32] = {0};
    cr_assert_geq(asprintf(&rest, "%s%s", folder, line), 0);
    char *path = keep_memory(rest);
    rest += strlen(folder);
    for (size_t i = 0; rest; i++)
        words[i] = strsep(&rest, " ");
    words[0] = path;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, out, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, err, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    /* Tests may be run in the background, where SIGINT is ignored. */
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t child = 0;
    cr_assert_eq(posix_spawn(&child, path, &files, &attributes, words, environ), 0, "%s", line);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return child;
}

int await(pid_t child) {
    int status = 0;
    cr_assert_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

outcome run(const char *line, int expected_status) {
    int status = await(start_program(line, "out", "err"));
    outcome result = {status, read_file("out", NULL), read_file("err", NULL)};
    cr_expect(status == expected_status && !strstr(result.err, "Sanitizer") &&
                  !strstr(result.err, "the double refuses"),
              "%s: status %d: %s", line, status, result.err);
    return result;
}

json_t *run_json(const char *line) {
    return keep_json(json_loads(run(line, 0).out, 0, NULL));
}

const char *await_words(const char *path, const char *words) {
    const char *found = NULL;
    for (int naps = 0; naps < 6000 && !found; naps++) {
        usleep(10000);
        found = strstr(read_file(path, NULL), words);
    }
    cr_assert(found, "%s never said '%s'", path, words);
    return found;
}

size_t count_of(const char *text, const char *words) {
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, words)); at++)
        count++;
    return count;
}

size_t count_files(const char *pattern) {
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}
