#include "ops/user_kernel/includes.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "ops/user_kernel/inputs.h"

#include <string.h>
#include <sys/stat.h>

typedef struct trace {
    json_t *folders, *inputs;
    json_t *sought; /* names that have been looked for in all the folders */
    include_findings *found;
} trace;

static autotune_status trace_file(trace *self, const char *folder, const char *name, size_t length);

static autotune_status seek_in_folders(trace *self, const char *name, size_t length) {
    char key[PATH_MAX];
    snprintf(key, sizeof key, "%.*s", (int)size_min(length, PATH_MAX), name);
    if (json_object_get(self->sought, key))
        return AUTOTUNE_OK;
    if (json_object_set_nocheck(self->sought, key, json_true()) != 0)
        return OUT_OF_MEMORY("the includes");
    for (size_t i = 0; i < json_array_size(self->folders); i++)
        TRY(trace_file(self, json_string_value(json_array_get(self->folders, i)), name, length));
    return AUTOTUNE_OK;
}

static autotune_status trace_line(trace *self, const char *folder, const char *line) {
    line += strspn(line, " \t");
    if (*line != '#')
        return AUTOTUNE_OK;
    line += 1 + strspn(line + 1, " \t");
    if (!text_starts_with(line, "include") && !text_starts_with(line, "embed"))
        return AUTOTUNE_OK;
    line += strspn(line, "abcdefghijklmnopqrstuvwxyz_");
    line += strspn(line, " \t");
    if (*line != '"' && *line != '<') {
        self->found->has_computed_name = true;
        return AUTOTUNE_OK;
    }
    size_t length = strcspn(++line, "\">\r\n");
    TRY(trace_file(self, folder, line, length));
    return seek_in_folders(self, line, length);
}

static autotune_status trace_text(trace *self, const char *folder, const char *text) {
    self->found->mentions_kernel_tuner |= strstr(text, "kernel_tuner") != NULL;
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
    if (!file)
        return AUTOTUNE_OK;
    *strrchr(path, '/') = '\0';
    while (status == AUTOTUNE_OK && getline(&line, &room, file) > 0)
        status = trace_text(self, path, line);
    free(line);
    fclose(file);
    return status;
}

static autotune_status trace_file(trace *self, const char *folder, const char *name,
                                  size_t length) {
    char path[PATH_MAX];
    size_t known = json_object_size(self->inputs);
    TRY(inputs_add(self->inputs, folder, name, length));
    return json_object_size(self->inputs) > known && inputs_resolve(folder, name, length, path)
               ? trace_contents(self, path)
               : AUTOTUNE_OK;
}

/* What an option may name: a folder to search, a header, a file to link, or more options. */
static const char *named_by(const json_t *given) {
    static const char *const flags[] = {"-I", "-iquote", "-isystem", "-include", "@"};
    const char *option = json_string_value(given);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (text_starts_with(option, flags[i]))
            return option + strlen(flags[i]);
    return *option == '-' && strchr(option, '=') ? strchr(option, '=') + 1 : option;
}

static autotune_status trace_all(trace *self, const user_source *source, const json_t *folders) {
    const json_t *options = source->spec->options;
    const char *base = source->spec->folder;
    char path[PATH_MAX];
    if (!self->folders || !self->sought || !self->inputs)
        return OUT_OF_MEMORY("the includes");
    for (size_t i = 0; i < json_array_size(options) + json_array_size(folders); i++) {
        const char *name =
            i < json_array_size(options)
                ? named_by(json_array_get(options, i))
                : json_string_value(json_array_get(folders, i - json_array_size(options)));
        if (S_ISDIR(inputs_resolve(base, name, strlen(name), path)) &&
            json_array_append_new(self->folders, json_string_nocheck(path)) != 0)
            return OUT_OF_MEMORY("the includes");
    }
    for (size_t i = 0; i < json_array_size(options); i++) {
        const char *name = named_by(json_array_get(options, i));
        TRY(trace_file(self, base, name, strlen(name)));
        if (*name != '-') /* -include looks there too */
            TRY(seek_in_folders(self, name, strlen(name)));
    }
    return trace_text(self, source->folder, source->text);
}

autotune_status includes_follow(const user_source *source, const json_t *folders, json_t *inputs,
                                include_findings *found) {
    trace self = {json_array(), inputs, json_object(), found};
    *found = (include_findings){0};
    autotune_status status = trace_all(&self, source, folders);
    json_decref(self.folders);
    json_decref(self.sought);
    return status;
}
