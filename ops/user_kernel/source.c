/* Includes are followed by their text, whatever #if they are under, since each variant may take
 * another branch. Those that are found only among the system's headers are left out. */
#include "ops/user_kernel/source.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/text_file.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

typedef struct trace {
    const user_source *source;
    json_t *folders, *seen;
    hash sum;
    bool untraced, asks_for_kernel_tuner;
} trace;

static autotune_status trace_file(trace *self, const char *folder, const char *name, size_t length);

/* Sets `path` to what a name stands for in a folder, and returns its mode; or 0. */
static mode_t resolve(const char *folder, const char *name, size_t length, char path[PATH_MAX]) {
    struct stat found;
    int size = snprintf(path, PATH_MAX, "%s/%.*s", *name == '/' ? "" : folder,
                        (int)size_min(length, PATH_MAX), name);
    return length && size < PATH_MAX && stat(path, &found) == 0 ? found.st_mode : 0;
}

static autotune_status trace_line(trace *self, const char *folder, const char *line) {
    line += strspn(line, " \t");
    if (*line != '#')
        return AUTOTUNE_OK;
    line += 1 + strspn(line + 1, " \t");
    if (strncmp(line, "include", strlen("include")) != 0)
        return AUTOTUNE_OK;
    line += strspn(line, "abcdefghijklmnopqrstuvwxyz_");
    line += strspn(line, " \t");
    if (*line != '"' && *line != '<') {
        self->untraced = true;
        return AUTOTUNE_OK;
    }
    size_t length = strcspn(++line, "\">\r\n");
    TRY(trace_file(self, folder, line, length));
    for (size_t i = 0; i < json_array_size(self->folders); i++)
        TRY(trace_file(self, json_string_value(json_array_get(self->folders, i)), line, length));
    return AUTOTUNE_OK;
}

static autotune_status trace_text(trace *self, const char *folder, const char *text) {
    self->asks_for_kernel_tuner |= strstr(text, "kernel_tuner") != NULL;
    text += strspn(text, "\xEF\xBB\xBF");
    for (; *text; text += strspn(text, "\r\n")) {
        TRY(trace_line(self, folder, text));
        text += strcspn(text, "\r\n");
    }
    return AUTOTUNE_OK;
}

/* It may be an object file or a library, so it is read as bytes, a line at a time. */
static autotune_status trace_contents(trace *self, char *path) {
    FILE *file = fopen(path, "rbe");
    char *line = NULL;
    size_t room = 0;
    autotune_status status = AUTOTUNE_OK;
    self->untraced |= !file;
    if (!file)
        return AUTOTUNE_OK;
    *strrchr(path, '/') = '\0';
    for (ssize_t length; status == AUTOTUNE_OK && (length = getline(&line, &room, file)) > 0;) {
        hash_bytes(&self->sum, line, (size_t)length);
        status = trace_text(self, path, line);
    }
    free(line);
    fclose(file);
    return status;
}

static autotune_status trace_file(trace *self, const char *folder, const char *name,
                                  size_t length) {
    char path[PATH_MAX];
    char *real = S_ISREG(resolve(folder, name, length, path)) ? realpath(path, NULL) : NULL;
    if (!real)
        return AUTOTUNE_OK;
    bool is_new = !json_object_get(self->seen, real);
    bool noted = json_object_set_new_nocheck(self->seen, real, json_true()) == 0;
    free(real);
    if (!noted)
        return OUT_OF_MEMORY("the includes");
    return is_new ? trace_contents(self, path) : AUTOTUNE_OK;
}

/* What an option may name: a folder to search, a header to include or a file to link. */
static const char *named_by(const char *option) {
    static const char *const flags[] = {"-I", "-iquote", "-isystem", "-include"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (strncmp(option, flags[i], strlen(flags[i])) == 0)
            return option + strlen(flags[i]);
    return *option == '-' && strchr(option, '=') ? strchr(option, '=') + 1 : option;
}

static autotune_status trace_all(trace *self) {
    const user_source *source = self->source;
    const json_t *options = source->spec->options;
    const char *base = source->spec->folder;
    char path[PATH_MAX];
    if (!self->folders || !self->seen)
        return OUT_OF_MEMORY("the includes");
    for (size_t i = 0; i < json_array_size(options); i++) {
        const char *option = json_string_value(json_array_get(options, i));
        const char *name = named_by(option);
        hash_text(&self->sum, option);
        if (S_ISDIR(resolve(base, name, strlen(name), path)) &&
            json_array_append_new(self->folders, json_string_nocheck(path)) != 0)
            return OUT_OF_MEMORY("the includes");
    }
    for (size_t i = 0; i < json_array_size(options); i++) {
        const char *name = named_by(json_string_value(json_array_get(options, i)));
        TRY(trace_file(self, base, name, strlen(name)));
    }
    hash_text(&self->sum, source->function->name);
    hash_text(&self->sum, source->text);
    return trace_text(self, source->folder, source->text);
}

static autotune_status trace_source(const user_source *source, trace *result) {
    *result = (trace){source, json_array(), json_object()};
    autotune_status status = trace_all(result);
    json_decref(result->folders);
    json_decref(result->seen);
    return status;
}

static json_t *join_option(const char *flag, const char *setting, const char *base) {
    char *text = NULL;
    bool relative = strcmp(flag, "-I") == 0 && *setting != '/';
    if (asprintf(&text, "%s%s%s%s", flag, relative ? base : "", relative ? "/" : "", setting) < 0)
        return NULL;
    json_t *option = json_string_nocheck(text);
    free(text);
    return option;
}

static json_t *tidy_options(const t1_spec *spec) {
    static const char *const spellings[][2] = {
        {"-I", "-I"}, {"--include-path=", "-I"}, {"-D", "-D"}, {"", ""}};
    json_t *tidy = json_array();
    for (size_t i = 0, count = json_array_size(spec->options); i < count; i++) {
        const char *option = json_string_value(json_array_get(spec->options, i));
        size_t s = 0;
        while (strncmp(option, spellings[s][0], strlen(spellings[s][0])) != 0)
            s++;
        const char *setting = option + strlen(spellings[s][0]);
        if (!*setting && i + 1 < count)
            setting = json_string_value(json_array_get(spec->options, ++i));
        tidy = json_push(tidy, join_option(spellings[s][1], setting, spec->folder));
    }
    return tidy;
}

autotune_status user_source_read(user_source *self, const t1_spec *spec,
                                 const t1_function *function) {
    *self = (user_source){spec, function};
    TRY(text_file_read(function->path, "source", &self->text));
    self->folder = strndup(function->path, (size_t)(user_source_name(self) - function->path));
    self->options = tidy_options(spec);
    if (!self->folder || !self->options)
        return OUT_OF_MEMORY("a kernel's source");
    trace found;
    TRY(trace_source(self, &found));
    self->sum = found.sum;
    self->untraced = found.untraced;
    self->asks_for_kernel_tuner = found.asks_for_kernel_tuner;
    return AUTOTUNE_OK;
}

void user_source_free(user_source *self) {
    free(self->text);
    free(self->folder);
    json_decref(self->options);
    *self = (user_source){0};
}

bool user_source_is_current(const user_source *self) {
    trace now;
    return !self->untraced && trace_source(self, &now) == AUTOTUNE_OK &&
           now.sum.high == self->sum.high && now.sum.low == self->sum.low;
}

const char *user_source_name(const user_source *self) {
    return strrchr(self->function->path, '/') + 1;
}
