/* c_toolchain.c - C through the system's compiler, as a shared object for each variant. */
#include "ops/user_kernel/toolchain.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "ops/user_kernel/subprocess.h"

#include <dlfcn.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY "autotune_entry"

enum { MOST_CC_WORDS = 16, VERSION_TIMEOUT_SECONDS = 60 };

typedef struct c_code {
    void *handle;
    void (*entry)(void *const *arguments);
} c_code;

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

static autotune_status describe(char *text, size_t size) {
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

/* A private folder for one compilation, or for one shared object until it is loaded. */
typedef struct workroom {
    char folder[PATH_MAX], source[PATH_MAX], object[PATH_MAX];
} workroom;

static autotune_status workroom_open(workroom *self) {
    const char *place = text_from_environment("TMPDIR");
    place = place && *place == '/' ? place : "/tmp";
    snprintf(self->folder, sizeof self->folder, "%s/autotune-XXXXXX", place);
    if (!mkdtemp(self->folder))
        return FAIL(AUTOTUNE_ERROR_IO, "cannot make a folder in %s: %s", place, strerror(errno));
    snprintf(self->source, sizeof self->source, "%s/autotune-variant.c", self->folder);
    snprintf(self->object, sizeof self->object, "%s/autotune-variant.so", self->folder);
    return AUTOTUNE_OK;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    remove(path);
    return 0;
}

/* Options such as -save-temps leave more than our two files. */
static void workroom_close(const workroom *self) {
    nftw(self->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static autotune_status write_whole(const char *path, const char *bytes, size_t size) {
    FILE *file = fopen(path, "wbe");
    bool written = file && fwrite(bytes, 1, size, file) == size;
    if (file && fclose(file) == 0 && written)
        return AUTOTUNE_OK;
    return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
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

/* The spec's options come late, so that they win and that their libraries follow the source. */
static autotune_status compile(const build_order *order, const workroom *room, char **log) {
    compiler_name compiler;
    find_compiler(&compiler);
    const char *ours[] = {
        "-O2", "-shared",    "-fPIC",     "-fvisibility=hidden", "-iquote", order->source->folder,
        "-o",  room->object, room->source};
    size_t count = 0;
    while (order->options[count])
        count++;
    const char **words = calloc(compiler.count + COUNT_OF(ours) + count + 2, sizeof *words);
    if (!words)
        return OUT_OF_MEMORY("a command");
    const char **end = mempcpy(words, compiler.words, compiler.count * sizeof *words);
    end = mempcpy(end, ours, sizeof ours);
    end = mempcpy(end, order->options, count * sizeof *words);
    *end = "-lm";
    autotune_status status =
        subprocess_run(words, order->source->spec->folder, order->timeout_seconds, log);
    free(words);
    return status;
}

static autotune_status build(const build_order *order, compiled_code *code, char **log) {
    workroom room;
    TRY(workroom_open(&room));
    autotune_status status = write_whole(room.source, order->text, strlen(order->text));
    if (status == AUTOTUNE_OK)
        status = compile(order, &room, log);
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
        self ? write_whole(room.object, code->bytes, code->size) : OUT_OF_MEMORY("a kernel");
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

const toolchain c_toolchain = {"cpu", describe, write_glue, build, load, NULL, launch, unload};
