/* c_toolchain.c - C through the system's compiler, as a shared object for each variant. */
#include "ops/user_kernel/toolchain.h"

#include "base/error.h"
#include "ops/user_kernel/c_compiler.h"
#include "ops/user_kernel/c_inputs.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/stat.h>

#define ENTRY "autotune_entry"

typedef struct c_code {
    void *handle;
    void (*entry)(void *const *arguments);
} c_code;

/* The compiler converts each scalar, and counts the arguments. */
static void write_glue(const user_source *source, FILE *out) {
    const t1_spec *spec = source->spec;
    const char *separator = "";
    fputs("#pragma GCC diagnostic error \"-Wint-conversion\"\n"
          "__attribute__((visibility(\"default\"))) void " ENTRY "(void *const *autotune_given);\n"
          "void " ENTRY "(void *const *autotune_given) {\n    (void)autotune_given;\n",
          out);
    fprintf(out, "    (%s)(", source->function->name);
    for (size_t i = 0; i < spec->argument_count; i++) {
        const t1_argument *each = &spec->arguments[i];
        if (each->memory == T1_LOCAL)
            continue;
        if (each->memory == T1_SCALAR)
            fprintf(out, "%s*(%s *)autotune_given[%zu]", separator, each->type->in_c, i);
        else
            fprintf(out, "%sautotune_given[%zu]", separator, i);
        separator = ", ";
    }
    fputs(");\n}\n", out);
}

static autotune_status read_whole(const char *path, compiled_code *code) {
    struct stat found;
    FILE *file = stat(path, &found) == 0 ? fopen(path, "rbe") : NULL;
    if (!file)
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "the compiler made no shared object");
    code->bytes = calloc((size_t)found.st_size + 1, 1);
    code->size = code->bytes ? fread(code->bytes, 1, (size_t)found.st_size, file) : 0;
    fclose(file);
    return code->bytes ? AUTOTUNE_OK : OUT_OF_MEMORY("a compiled kernel");
}

static autotune_status build(const build_order *order, compiled_code *code, char **log) {
    workroom room;
    TRY(workroom_open(&room));
    autotune_status status = workroom_write(room.source, order->text, strlen(order->text));
    const char *const ours[] = {"-MMD", "-MF", room.rule, "-o", room.object, room.source, NULL};
    if (status == AUTOTUNE_OK)
        status = c_compiler_run(order, ours, (const char *[]){"-lm", NULL}, log);
    if (status == AUTOTUNE_OK)
        status = c_inputs_read_rule(order, &room);
    if (status == AUTOTUNE_OK)
        status = read_whole(room.object, code);
    workroom_close(&room);
    return status;
}

static void unload(void *loaded) {
    c_code *self = loaded;
    if (self->handle)
        dlclose(self->handle);
    free(self);
}

static autotune_status open_object(c_code *self, const char *path) {
    self->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *entry = self->handle ? dlsym(self->handle, ENTRY) : NULL;
    if (entry) {
        memcpy((void *)&self->entry, (void *)&entry, sizeof entry);
        return AUTOTUNE_OK;
    }
    const char *why = dlerror();
    return FAIL(AUTOTUNE_ERROR_WORKLOAD, "cannot load it: %s%s", why,
                strstr(why, "map segment") ? "; set TMPDIR to a folder where code may run" : "");
}

static autotune_status load(const user_source *source, device *on, const compiled_code *code,
                            const unsigned shape[T1_SHAPE_SIZE], void **loaded) {
    (void)source, (void)on, (void)shape;
    workroom room;
    TRY(workroom_open(&room));
    c_code *self = calloc(1, sizeof *self);
    autotune_status status =
        self ? workroom_write(room.object, code->bytes, code->size) : OUT_OF_MEMORY("a kernel");
    if (status == AUTOTUNE_OK)
        status = open_object(self, room.object);
    workroom_close(&room);
    if (status == AUTOTUNE_OK)
        *loaded = self;
    else if (self)
        unload(self);
    return status;
}

static autotune_status launch(void *loaded, void *const *arguments) {
    ((const c_code *)loaded)->entry(arguments);
    return AUTOTUNE_OK;
}

const toolchain c_toolchain = {
    "cpu",  c_compiler_describe, write_glue,           build, load, NULL, launch,
    unload, c_inputs_survey,     c_inputs_list_headers};
