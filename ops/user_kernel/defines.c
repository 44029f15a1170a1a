/* defines.c - a variant as a header and as compiler arguments. The spec's reader has made sure
 * that each name and value is one macro's text in both. */
#include "ops/user_kernel/variants.h"

#include "ops/user_kernel/kernel.h"

static bool add_define(variant *self, size_t index, FILE *header, const char *name,
                       const char *text) {
    char *flag = NULL;
    fprintf(header, "#define %s %s\n", name, text);
    if (asprintf(&flag, "-D%s=%s", name, text) < 0)
        return false;
    self->flags[index] = flag;
    return true;
}

static bool add_defines(variant *self, FILE *header) {
    const user_source *source = &self->owner->source;
    const t1_spec *spec = source->spec;
    const unsigned *block = &self->shape[T1_BLOCK];
    const unsigned *grid = &self->shape[T1_GRID];
    fprintf(header, USER_HEADER_MARK " for the kernel %s. */\n", spec->kernel.name);
    if (block[0] && self->failure.status == AUTOTUNE_OK)
        fprintf(header,
                "/* Launch it as <<<dim3(%u, %u, %u), dim3(%u, %u, %u), %u>>> at the spec's size. "
                "*/\n",
                grid[0], grid[1], grid[2], block[0], block[1], block[2],
                self->shape[T1_SHARED_BYTES]);
    for (size_t k = 0; k < spec->knob_count; k++)
        if (!add_define(self, k, header, spec->knobs[k].name,
                        json_text_at(self->config, spec->knobs[k].name)))
            return false;
    return !source->asks_for_kernel_tuner ||
           add_define(self, spec->knob_count, header, "kernel_tuner", "1");
}

autotune_status variant_write_defines(variant *self) {
    size_t size = 0;
    self->flags = calloc(json_object_size(self->config) + 2, sizeof *self->flags);
    FILE *header = self->flags ? open_memstream(&self->header, &size) : NULL;
    bool whole = header && add_defines(self, header);
    return header && fclose(header) == 0 && whole && self->header ? AUTOTUNE_OK
                                                                  : OUT_OF_MEMORY("a variant");
}
