#include "tests/support/specs.h"

#include <stdarg.h>
#include <string.h>

static char *print(const char *format, va_list arguments) {
    char *text = NULL;
    cr_assert_geq(vasprintf(&text, format, arguments), 0);
    return keep_memory(text);
}

void write_format(const char *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = print(format, arguments);
    va_end(arguments);
    write_file(path, text, strlen(text));
}

void write_spec(const char *space, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_format(SPEC_FILE, "{`ConfigurationSpace`: {%s},\n`KernelSpecification`: {%s}}", space,
                 print(format, arguments));
    va_end(arguments);
    char *text = read_file(SPEC_FILE, NULL);
    for (char *at = text; (at = strchr(at, '`'));)
        *at = '"';
    write_file(SPEC_FILE, text, strlen(text));
}

static void point_at_examples(json_t *object) {
    json_object_set_new(object, "KernelFile",
                        json_sprintf(EXAMPLE_KERNELS "/%s", json_text_at(object, "KernelFile")));
}

void write_example_spec(const char *name, int columns, int rows, int depth) {
    json_t *path = keep_json(json_sprintf(EXAMPLE_KERNELS "/%s", name));
    json_t *spec = keep_json(json_load_file(json_string_value(path), 0, NULL));
    json_t *described = json_object_get(spec, "KernelSpecification");
    json_object_set_new(described, "ProblemSize", json_pack("[iii]", columns, rows, depth));
    point_at_examples(described);
    point_at_examples(json_object_get(described, "ReferenceKernel"));
    cr_assert_eq(json_dump_file(spec, SPEC_FILE, 0), 0);
}

autotune_kernel *open_spec(void) {
    autotune_kernel *opened = NULL;
    EXPECT_OK(autotune_kernel_open(SPEC_FILE, NULL, &opened));
    cr_assert_not_null(opened);
    return opened;
}

autotune_status try_spec(const autotune_options *options, json_t **result) {
    autotune_kernel *opened = NULL;
    autotune_result *made = NULL;
    autotune_status status = autotune_kernel_open(SPEC_FILE, NULL, &opened);
    if (status == AUTOTUNE_OK)
        status = autotune_kernel_tune(opened, options, &made);
    if (result)
        *result = keep_json(json_loads(autotune_result_json(made), 0, NULL));
    autotune_result_free(made);
    autotune_kernel_close(opened);
    return status;
}

json_t *tune_spec(const autotune_options *options) {
    json_t *result = NULL;
    EXPECT_OK(try_spec(options, &result));
    return result;
}

void expect_trial(const json_t *result, const char *knob, const char *value, const char *status,
                  const char *reason) {
    const json_t *trial = trial_with(stored_trials(result), knob, value);
    cr_expect_str_eq(json_text_at(trial, "status"), status, "%s=%s is %s: %s", knob, value,
                     json_text_at(trial, "status"), json_text_at(trial, "reason"));
    EXPECT_CONTAINS(json_text_at(trial, "reason"), reason);
}
