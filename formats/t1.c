/* t1.c - a spec as a whole, and what it says of the kernel's source. */
#include "formats/t1_reader.h"

#include "base/log.h"
#include "base/plain_locale.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

const char *const t1_language_names[] = {"C", "CUDA", "OpenCL", "HIP", "Vulkan", NULL};

/* The name goes into generated source. In C++ it may have a namespace and template arguments. */
static bool is_function_name(const char *name, bool in_cpp) {
    int depth = 0;
    if (!in_cpp)
        return t1_is_identifier(name);
    for (const char *at = name; *at && depth >= 0; at++) {
        const char letter[] = {'_', *at, '\0'};
        depth += (*at == '<') - (*at == '>');
        if (!t1_is_identifier(letter) && !strchr(depth ? "<>:, -" : ">:", *at))
            return false;
    }
    return depth == 0;
}

static autotune_status read_function(t1_spec *self, const json_t *object, bool in_cpp,
                                     t1_function *function) {
    TRY(t1_text(self, object, "KernelName", T1_REQUIRED, &function->name));
    if (!is_function_name(function->name, in_cpp))
        return INVALID("KernelName is '%.100s', which cannot name a function", function->name);
    return t1_path(self, object, "KernelFile", &function->path);
}

static autotune_status read_reference(t1_spec *self, const json_t *object) {
    static const char *const keys[] = {"KernelName", "KernelFile", NULL};
    TRY(t1_expect_keys(self, object, keys));
    for (size_t i = 0; i < self->argument_count; i++) {
        const t1_argument *each = &self->arguments[i];
        if (each->memory == T1_SCALAR && (!each->type->in_c || each->lanes > 1))
            return INVALID("C has no scalar of the Type of '%s'", each->name);
    }
    return read_function(self, object, false, &self->reference);
}

static autotune_status read_option(t1_spec *self, const json_t *item) {
    const char *text = NULL;
    if (!json_is_string(item))
        return INVALID("it must be text, in quotes");
    TRY(t1_print(self, &text, "%s", json_string_value(item)));
    return !*text || json_array_append_new(self->options, json_string(text)) == 0
               ? AUTOTUNE_OK
               : OUT_OF_MEMORY("a spec");
}

static autotune_status read_problem_size(t1_spec *self, const json_t *item) {
    const char *text = NULL;
    TRY(t1_formula_text(self, item, &text));
    return json_array_append_new(self->problem_size, json_string(text)) == 0
               ? AUTOTUNE_OK
               : OUT_OF_MEMORY("a spec");
}

static autotune_status read_source(t1_spec *self, const json_t *described) {
    static const char *const keys[] = {
        "Language", "KernelName", "KernelFile", "CompilerOptions", "ProblemSize", "LocalSize",
        "GlobalSize", "GlobalSizeType", "GridDivX", "GridDivY", "GridDivZ", "Arguments",
        "ReferenceArguments", "ReferenceKernel", "SharedMemory",
        /* These mean nothing here. */
        "BenchmarkName", "Device", "Misc", "Profiling", "SimulationInput", "Stream", NULL};
    int language = 0;
    TRY(t1_expect_keys(self, described, keys));
    TRY(t1_choice(self, described, "Language", T1_REQUIRED, t1_language_names, &language));
    self->language = language;
    TRY(read_function(self, described, language != T1_C, &self->kernel));
    TRY(t1_new_array(self, &self->options));
    TRY(t1_each(self, described, "CompilerOptions", read_option));
    TRY(t1_new_array(self, &self->problem_size));
    return t1_each(self, described, "ProblemSize", read_problem_size);
}

static autotune_status read_call(t1_spec *self, const json_t *described) {
    const json_t *reference = json_member(described, "ReferenceKernel");
    TRY(t1_read_arguments(self, described));
    if (reference)
        TRY(t1_within("ReferenceKernel", read_reference(self, reference)));
    return self->language == T1_CUDA ? t1_read_launch(self, described) : AUTOTUNE_OK;
}

static autotune_status read_budget(t1_spec *self, const json_t *item) {
    static const char *const kinds[] = {"TuningDuration", "ConfigurationCount",
                                        "ConfigurationFraction", NULL};
    int kind = 0;
    value amount;
    TRY(t1_choice(self, item, "Type", T1_REQUIRED, kinds, &kind));
    TRY(t1_number(self, item, "BudgetValue", T1_REQUIRED, &amount));
    if (amount.real <= 0)
        return INVALID("BudgetValue must be above 0");
    if (kind == 0)
        self->budget_seconds = amount.real;
    else
        LOG_WARNING("%s: a Budget of Type %s is ignored, since budgets here are in seconds",
                    self->path, kinds[kind]);
    return AUTOTUNE_OK;
}

static autotune_status find_folder(t1_spec *self, const char *path) {
    char *copy = strdup(path);
    char *folder = copy ? realpath(dirname(copy), NULL) : NULL;
    json_t *kept = folder ? json_string_nocheck(folder) : NULL;
    int cause = errno;
    free(copy);
    free(folder);
    if (json_array_append_new(self->kept, kept) != 0)
        return FAIL(AUTOTUNE_ERROR_IO, "cannot find its folder: %s", strerror(cause));
    self->folder = json_string_value(kept);
    return AUTOTUNE_OK;
}

static autotune_status read_root(t1_spec *self, const char *path, const json_t *root) {
    json_t *space = NULL;
    json_t *described = NULL;
    TRY(find_folder(self, path));
    TRY(t1_within("not a T1 spec", t1_object(root, "ConfigurationSpace", T1_REQUIRED, &space)));
    TRY(t1_object(root, "KernelSpecification", T1_REQUIRED, &described));
    TRY(read_source(self, described));
    TRY(t1_read_space(self, space));
    TRY(read_call(self, described));
    return t1_each(self, root, "Budget", read_budget);
}

autotune_status t1_read(t1_spec *self, const char *path) {
    json_t *root = NULL;
    *self = (t1_spec){.kept = json_array()};
    TRY(t1_print(self, &self->path, "%s", path));
    TRY(json_file_read(path, &root));
    locale_t earlier = plain_locale_enter(); /* in Turkish, "INT" is not "int" in another case */
    autotune_status status = t1_within(path, read_root(self, path, root));
    plain_locale_leave(earlier);
    json_decref(root);
    return status;
}

void t1_free(t1_spec *self) {
    for (int i = 0; i < T1_SHAPE_SIZE; i++)
        expression_free(&self->shape[i]);
    free(self->knobs);
    free(self->arguments);
    free(self->answers);
    json_decref(self->kept);
    *self = (t1_spec){0};
}
