/* t1_arguments.c - a spec's Arguments and ReferenceArguments. */
#include "formats/t1_reader.h"

#include "base/array.h"

#include <string.h>

enum { LARGEST_TYPE = 4096, USUAL_INTEGER_BOUND = 100 };

static const int64_t largest_bytes = (int64_t)1 << 40;

static autotune_status read_count(t1_spec *self, const json_t *item, const char *key, int64_t most,
                                  size_t *count) {
    value number;
    int64_t integer = 0;
    TRY(t1_number(self, item, key, T1_REQUIRED, &number));
    if (!t1_as_integer(number, &integer) || integer < 1 || integer > most)
        return INVALID("%s is %.15g; it must be a whole number from 1 to %lld", key, number.real,
                       (long long)most);
    *count = (size_t)integer;
    return AUTOTUNE_OK;
}

static autotune_status read_generator(t1_spec *self, const json_t *item, t1_fill *fill) {
    expression parsed;
    TRY(t1_text(self, item, "DataSource", T1_REQUIRED, &fill->source));
    autotune_status status = t1_parse_over(self, fill->source, "i", &parsed);
    if (status == AUTOTUNE_OK)
        status = t1_print(self, &fill->source, "%s", parsed.source);
    expression_free(&parsed);
    return t1_within("DataSource", status);
}

static autotune_status read_random(t1_spec *self, const json_t *item, const t1_type *type,
                                   t1_fill *fill) {
    bool whole = type->element == AUTOTUNE_BYTES;
    value seed = value_of_integer((int64_t)fill->seed);
    int64_t bound = type->most == 1 ? 2 : USUAL_INTEGER_BOUND;
    fill->number = value_of_integer(whole ? bound : 1);
    TRY(t1_number(self, item, "FillValue", T1_OPTIONAL, &fill->number));
    TRY(t1_number(self, item, "RandomSeed", T1_OPTIONAL, &seed));
    if (!t1_as_integer(seed, (int64_t *)&fill->seed))
        return INVALID("RandomSeed must be a whole number");
    if (fill->number.real == 0) /* specs that fill by other means leave it at 0 */
        fill->number = value_of_integer(whole ? bound : 1);
    if (!whole)
        return AUTOTUNE_OK;
    if (!t1_as_integer(fill->number, &bound) || bound < 1 || bound - 1 > type->most)
        return INVALID("FillValue is %.15g, which cannot bound random numbers of Type %s",
                       fill->number.real, type->name);
    fill->number = value_of_integer(bound);
    return AUTOTUNE_OK;
}

static autotune_status read_fill(t1_spec *self, const json_t *item, const t1_argument *of,
                                 t1_fill *fill) {
    static const char *const kinds[] = {"Constant", "Random", "Generator", "BinaryRaw", NULL};
    int kind = T1_CONSTANT;
    TRY(t1_choice(self, item, "FillType", T1_OPTIONAL, kinds, &kind));
    fill->kind = kind;
    if (kind == T1_RAW_FILE)
        return t1_path(self, item, "DataSource", &fill->source);
    if (kind == T1_GENERATOR)
        return read_generator(self, item, fill);
    if (kind == T1_RANDOM)
        return read_random(self, item, of->type, fill);
    double room = 0;
    TRY(t1_number(self, item, "FillValue", of->read ? T1_REQUIRED : T1_OPTIONAL, &fill->number));
    return t1_within("FillValue", t1_store(of->type, fill->number, &room, 0));
}

static autotune_status read_type(t1_spec *self, const json_t *item, t1_argument *argument) {
    const char *name = NULL;
    TRY(t1_text(self, item, "Type", T1_REQUIRED, &name));
    TRY(t1_find_type(name, &argument->type, &argument->lanes));
    if (strcmp(argument->type->name, "custom") == 0)
        TRY(read_count(self, item, "TypeSize", LARGEST_TYPE, &argument->lanes));
    return AUTOTUNE_OK;
}

static autotune_status read_access(t1_spec *self, const json_t *item, t1_argument *argument) {
    static const char *const memories[] = {"Scalar", "Vector", "Local", "Symbol", NULL};
    static const char *const accesses[] = {"ReadOnly", "WriteOnly", "ReadWrite", NULL};
    static const char *const places[] = {"Global", "Constant", NULL};
    enum { READ_ONLY, WRITE_ONLY, READ_WRITE };
    int memory = 0;
    int access = READ_WRITE;
    int constant = 0;
    value output = {0};
    TRY(t1_choice(self, item, "MemoryType", T1_REQUIRED, memories, &memory));
    TRY(t1_choice(self, item, "AccessType", T1_OPTIONAL, accesses, &access));
    TRY(t1_choice(self, item, "MemType", T1_OPTIONAL, places, &constant));
    TRY(t1_number(self, item, "Output", T1_OPTIONAL, &output));
    argument->memory = memory;
    argument->in_symbol = memory == T1_SYMBOL || (memory == T1_VECTOR && constant);
    argument->written = memory == T1_VECTOR && !argument->in_symbol &&
                        (access != READ_ONLY || value_is_true(output));
    argument->read = !argument->written || access != WRITE_ONLY;
    if (self->language == T1_C && (argument->in_symbol || memory == T1_LOCAL))
        return INVALID("a C kernel takes only scalars and vectors in ordinary memory");
    if (self->language == T1_C && memory == T1_SCALAR &&
        (!argument->type->in_c || argument->lanes > 1))
        return INVALID("C has no scalar of this Type; pass it as a Vector of Size 1");
    if (argument->in_symbol && !t1_is_identifier(argument->name))
        return INVALID("Name must be that of the kernel's __constant__ variable");
    return AUTOTUNE_OK;
}

static size_t find_argument(const t1_spec *self, const char *name) {
    size_t i = 0;
    while (i < self->argument_count && strcmp(self->arguments[i].name, name) != 0)
        i++;
    return i;
}

static autotune_status read_contents(t1_spec *self, const json_t *item, t1_argument *argument) {
    size_t elements = 1;
    if (argument->memory == T1_VECTOR || (argument->in_symbol && json_member(item, "Size")))
        TRY(read_count(self, item, "Size",
                       largest_bytes / (int64_t)(argument->lanes * argument->type->size),
                       &elements));
    argument->count = elements * argument->lanes;
    argument->fill.seed = self->argument_count;
    return read_fill(self, item, argument, &argument->fill);
}

static autotune_status read_argument(t1_spec *self, const json_t *item) {
    static const char *const keys[] = {
        "Name",   "Type",     "TypeSize",  "Size",       "MemoryType", "MemType", "AccessType",
        "Output", "FillType", "FillValue", "DataSource", "RandomSeed", NULL};
    t1_argument argument = {0};
    TRY(t1_expect_keys(self, item, keys));
    if (self->argument_count == T1_MOST_ARGUMENTS)
        return INVALID("there are more than %d arguments", T1_MOST_ARGUMENTS);
    TRY(t1_print(self, &argument.name, "argument %zu", self->argument_count));
    TRY(t1_text(self, item, "Name", T1_OPTIONAL, &argument.name));
    if (find_argument(self, argument.name) < self->argument_count)
        return INVALID("an earlier argument has the same Name");
    TRY(read_type(self, item, &argument));
    TRY(read_access(self, item, &argument));
    if (argument.memory != T1_LOCAL)
        TRY(read_contents(self, item, &argument));
    else if (json_member(item, "Size"))
        TRY(t1_within("Size",
                      t1_formula_text(self, json_member(item, "Size"), &argument.local_size)));
    else
        return INVALID("Size is missing");
    t1_argument *slot = ARRAY_PUSH(self->arguments, self->argument_count);
    if (!slot)
        return OUT_OF_MEMORY("an argument");
    *slot = argument;
    return AUTOTUNE_OK;
}

static autotune_status read_target(t1_spec *self, const json_t *item, size_t *target) {
    const char *name = NULL;
    TRY(t1_text(self, item, "TargetName", T1_REQUIRED, &name));
    *target = find_argument(self, name);
    if (*target == self->argument_count || !self->arguments[*target].written)
        return INVALID("TargetName is '%.100s', which is no argument that the kernel writes", name);
    for (size_t i = 0; i < self->answer_count; i++)
        if (self->answers[i].target == *target)
            return INVALID("an earlier reference has the same TargetName");
    return AUTOTUNE_OK;
}

static autotune_status read_answer(t1_spec *self, const json_t *item) {
    static const char *const keys[] = {
        "Name",       "TargetName", "FillType",         "FillValue",
        "DataSource", "RandomSeed", "ValidationMethod", "ValidationThreshold",
        NULL};
    static const char *const methods[] = {"AbsoluteDifference", "SideBySideComparison",
                                          "SideBySideRelativeComparison", NULL};
    t1_answer answer = {0};
    int method = T1_EACH_ERROR;
    value threshold = value_of_integer(-1);
    TRY(t1_expect_keys(self, item, keys));
    TRY(read_target(self, item, &answer.target));
    t1_argument like = self->arguments[answer.target];
    like.read = true; /* so that its value must be given */
    TRY(read_fill(self, item, &like, &answer.fill));
    TRY(t1_choice(self, item, "ValidationMethod", T1_OPTIONAL, methods, &method));
    TRY(t1_number(self, item, "ValidationThreshold", T1_OPTIONAL, &threshold));
    if (json_member(item, "ValidationThreshold") && threshold.real < 0)
        return INVALID("ValidationThreshold must be 0 or more");
    answer.method = method;
    answer.threshold = threshold.real;
    t1_answer *slot = ARRAY_PUSH(self->answers, self->answer_count);
    if (!slot)
        return OUT_OF_MEMORY("a reference");
    *slot = answer;
    return AUTOTUNE_OK;
}

autotune_status t1_read_arguments(t1_spec *self, const json_t *described) {
    TRY(t1_each(self, described, "Arguments", read_argument));
    return t1_each(self, described, "ReferenceArguments", read_answer);
}
