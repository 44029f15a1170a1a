#include "tests/support/programs.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int spawn(const char *line, const char *out, const char *err) {
    char *rest = NULL;
    char *words[32] = {0};
    cr_assert_geq(asprintf(&rest, BUILD_DIR "/%s", line), 0);
    char *path = keep_memory(rest);
    rest += strlen(BUILD_DIR);
    for (size_t i = 0; rest; i++)
        words[i] = strsep(&rest, " ");
    words[0] = path;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, out, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, err, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    pid_t child = 0;
    int status = 0;
    cr_assert_eq(posix_spawn(&child, path, &files, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&files);
    cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status), "%s crashed", line);
    return WEXITSTATUS(status);
}

outcome run(const char *line, int expected_status) {
    int status = spawn(line, "out", "err");
    outcome result = {status, read_file("out", NULL), read_file("err", NULL)};
    cr_expect(status == expected_status && !strstr(result.err, "Sanitizer") &&
                  !strstr(result.err, "the double refuses"),
              "%s: status %d: %s", line, status, result.err);
    return result;
}

json_t *run_json(const char *line) {
    return keep_json(json_loads(run(line, 0).out, 0, NULL));
}
