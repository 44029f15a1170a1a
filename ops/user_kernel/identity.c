/* identity.c - what the cache knows a kernel by. The signature names the problem, so another size
 * is another entry. The version covers how it is solved and checked, so an edit makes it stale. */
#include "ops/user_kernel/kernel.h"

#include "base/plain_locale.h"
#include "base/text.h"
#include "ops/user_kernel/inputs.h"

#include <string.h>

static bool uses_openmp(const t1_spec *spec) {
    for (size_t i = 0; i < json_array_size(spec->options); i++)
        if (strstr(json_string_value(json_array_get(spec->options, i)), "openmp"))
            return true;
    return false;
}

static autotune_status write_signature(autotune_kernel *self) {
    const t1_spec *spec = &self->spec;
    const char *threads = text_from_environment("OMP_NUM_THREADS");
    size_t size = 0;
    FILE *out = open_memstream(&self->signature, &size);
    if (!out)
        return OUT_OF_MEMORY("a signature");
    fprintf(out, "kernel %s in %s:", spec->kernel.name, user_source_name(&self->variants.source));
    for (size_t i = 0; i < spec->argument_count; i++) {
        const t1_argument *each = &spec->arguments[i];
        const value *number = &each->fill.number;
        if (each->memory == T1_SCALAR && each->fill.kind == T1_CONSTANT)
            fprintf(out, " %s=%.15g", each->name, number->real);
        else if (each->memory != T1_LOCAL)
            fprintf(out, " %s=%s[%zu]", each->name, each->type->name, each->count);
    }
    if (threads && uses_openmp(spec))
        fprintf(out, " threads=%s", threads);
    return fclose(out) == 0 && self->signature ? AUTOTUNE_OK : OUT_OF_MEMORY("a signature");
}

static autotune_status hash_fill(hash *sum, const t1_fill *fill) {
    hash_number(sum, fill->kind);
    hash_number(sum, fill->seed);
    hash_bytes(sum, &fill->number.real, sizeof fill->number.real);
    if (fill->kind == T1_GENERATOR)
        hash_text(sum, fill->source);
    return fill->kind == T1_RAW_FILE ? inputs_hash_file(fill->source, sum) : AUTOTUNE_OK;
}

static autotune_status hash_call(hash *sum, const t1_spec *spec) {
    for (size_t i = 0; i < spec->argument_count; i++) {
        const t1_argument *each = &spec->arguments[i];
        const uint64_t traits[] = {each->memory, each->read, each->written, each->in_symbol};
        hash_bytes(sum, traits, sizeof traits);
        TRY(hash_fill(sum, &each->fill));
    }
    for (size_t i = 0; i < spec->answer_count; i++) {
        const t1_answer *each = &spec->answers[i];
        const double terms[] = {(double)each->target, each->method, each->threshold};
        hash_bytes(sum, terms, sizeof terms);
        TRY(hash_fill(sum, &each->fill));
    }
    for (int i = 0; i < T1_SHAPE_SIZE; i++)
        if (spec->shape[i].source)
            hash_text(sum, spec->shape[i].source);
    return AUTOTUNE_OK;
}

autotune_status user_kernel_identify(autotune_kernel *self) {
    TRY(hash_call(&self->call, &self->spec));
    locale_t earlier = plain_locale_enter();
    autotune_status status = write_signature(self);
    plain_locale_leave(earlier);
    return status;
}

autotune_status user_kernel_find_version(autotune_kernel *self) {
    if (*self->version)
        return AUTOTUNE_OK;
    TRY(variants_fingerprint(&self->variants, self->usual->config));
    if (self->reference.tools)
        TRY(variants_fingerprint(&self->reference, self->usual->config));
    hash sum = self->call;
    char digits[HASH_TEXT_SIZE];
    hash_bytes(&sum, &self->variants.inputs.sum, sizeof sum);
    hash_bytes(&sum, &self->reference.inputs.sum, sizeof sum);
    hash_format(&sum, digits);
    snprintf(self->version, sizeof self->version, "source %.16s, %s", digits,
             self->variants.compiler);
    text_make_printable(self->version);
    return AUTOTUNE_OK;
}
