#include "ops/user_kernel/source.h"

#include "base/error.h"
#include "formats/text_file.h"
#include "ops/user_kernel/includes.h"

#include <string.h>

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
    TRY(text_file_read(function->path, "source", TEXT_FILE_USUAL_MIB, &self->text));
    self->folder = strndup(function->path, (size_t)(user_source_name(self) - function->path));
    self->options = tidy_options(spec);
    if (!self->folder || !self->options)
        return OUT_OF_MEMORY("a kernel's source");
    json_t *inputs = json_object();
    include_findings found;
    autotune_status status = includes_follow(self, NULL, inputs, &found);
    json_decref(inputs);
    self->asks_for_kernel_tuner = found.mentions_kernel_tuner;
    return status;
}

void user_source_free(user_source *self) {
    free(self->text);
    free(self->folder);
    json_decref(self->options);
    *self = (user_source){0};
}

const char *user_source_name(const user_source *self) {
    return strrchr(self->function->path, '/') + 1;
}
