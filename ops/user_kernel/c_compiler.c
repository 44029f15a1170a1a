#include "ops/user_kernel/c_compiler.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "ops/user_kernel/subprocess.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CC_WORDS = 16, VERSION_TIMEOUT_SECONDS = 60 };

/* $CC may have several words, as "ccache gcc" has. */
typedef struct compiler_name {
    char text[PATH_MAX], program[PATH_MAX];
    const char *words[MOST_CC_WORDS + 2];
    size_t count;
} compiler_name;

static void find_compiler(compiler_name *self) {
    const char *chosen = text_from_environment("CC");
    char *rest = NULL;
    *self = (compiler_name){.words = {"cc"}};
    snprintf(self->text, sizeof self->text, "%s", chosen ? chosen : "");
    for (char *word = strtok_r(self->text, " \t", &rest); word && self->count < MOST_CC_WORDS;
         word = strtok_r(NULL, " \t", &rest))
        self->words[self->count++] = word;
    self->count = size_max(self->count, 1);
    /* It runs in the spec's folder, where a relative path would mean something else. */
    size_t length = strlen(self->words[0]);
    if (*self->words[0] != '/' && strchr(self->words[0], '/') &&
        getcwd(self->program, sizeof self->program - length - 1)) {
        text_append(self->program, sizeof self->program, "/%s", self->words[0]);
        self->words[0] = self->program;
    }
}

autotune_status c_compiler_describe(char *text, size_t size) {
    compiler_name compiler;
    char *output = NULL;
    find_compiler(&compiler);
    compiler.words[compiler.count] = "--version";
    autotune_status status = subprocess_run(compiler.words, NULL, VERSION_TIMEOUT_SECONDS, &output);
    if (status == AUTOTUNE_OK)
        snprintf(text, size, "%.*s", (int)strcspn(output, "\n"), output);
    free(output);
    for (size_t i = 1; status == AUTOTUNE_OK && i < compiler.count; i++)
        text_append(text, size, " %s", compiler.words[i]);
    return status == AUTOTUNE_OK
               ? status
               : FAIL(AUTOTUNE_ERROR_IO, "%s; install a C compiler, or name one in CC",
                      autotune_last_error());
}

/* The spec's options come late, so that they win and that their libraries follow the source. */
autotune_status c_compiler_run(const build_order *order, const char *const *before,
                               const char *const *after, char **log) {
    compiler_name compiler;
    find_compiler(&compiler);
    const char *usual[] = {
        "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-iquote", order->source->folder, NULL};
    const char *const *lists[] = {compiler.words, usual, before, order->options, after};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const char *const *word = lists[i]; *word; word++)
            count++;
    const char **words = calloc(count + 1, sizeof *words);
    if (!words)
        return OUT_OF_MEMORY("a command");
    for (size_t i = 0, used = 0; i < COUNT_OF(lists); i++)
        for (const char *const *word = lists[i]; *word; word++)
            words[used++] = *word;
    autotune_status status =
        subprocess_run(words, order->source->spec->folder, order->timeout_seconds, log);
    free(words);
    return status;
}
