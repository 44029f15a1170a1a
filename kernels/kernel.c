/* kernel.c - the kernels that an engine has for a problem, by name. */
#include "kernels/backend.h"

#include "base/error.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool takes(const engine *on, const kernel_variant *variant, const kernel_problem *problem) {
    return !(problem->flags & OPTIONAL_FLAGS & ~on->backend->optional_flags) &&
           variant->supports(variant, problem, on->threads);
}

static bool suits(const kernel_variant *variant, const kernel_problem *problem) {
    return !variant->is_poor_at || !variant->is_poor_at(problem);
}

typedef struct listing {
    FILE *out;
    const kernel_variant *variant;
    const kernel_problem *problem;
    int threads;
} listing;

/* Every way to add settings of the constants from `first` on to a name. */
static void list_settings(const listing *self, const char *name, unsigned first) {
    for (const kernel_setting *each = self->variant->settings; each && each->word; each++) {
        if (each->constant < first ||
            !self->variant->is_moved_by(each, self->problem, self->threads))
            continue;
        char longer[KERNEL_NAME_SIZE];
        snprintf(longer, sizeof longer, "%s:%s", name, each->word);
        fprintf(self->out, ",%s", longer);
        list_settings(self, longer, each->constant + 1);
    }
}

char *engine_kernel_names(const engine *self, const kernel_problem *problem, bool all) {
    char *names = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&names, &size);
    if (!out)
        return NULL;
    bool passed_default = false;
    fputs(DEFAULT_VARIANT, out);
    for (const kernel_variant *const *each = self->backend->variants; *each; each++) {
        if (!takes(self, *each, problem))
            continue;
        bool is_default = !passed_default && suits(*each, problem);
        bool is_outdone = (*each)->is_outdone && (*each)->is_outdone(*each, problem);
        passed_default |= is_default;
        if (!is_default && (all || !is_outdone))
            fprintf(out, ",%s", (*each)->name);
        if (!is_outdone)
            list_settings(&(listing){out, *each, problem, self->threads}, (*each)->name, 0);
    }
    if (fclose(out) == 0)
        return names;
    free(names);
    return NULL;
}

void kernel_warm(engine *on, const kernel_problem *problem, const char *variant) {
    if (!on->backend->open_together)
        return;
    for (const kernel_variant *const *each = on->backend->variants; *each; each++) {
        kernel passing = {0};
        if ((!variant || strcmp((*each)->name, variant) == 0) &&
            kernel_open(&passing, on, problem, (*each)->name) == AUTOTUNE_OK)
            kernel_close(&passing);
    }
}

/* Takes a word, and the colon after it, from the front of a name. */
static bool take_word(const char **name, const char *word) {
    size_t length = strcspn(*name, ":");
    if (strlen(word) != length || strncmp(*name, word, length) != 0)
        return false;
    *name += length + ((*name)[length] == ':');
    return true;
}

static bool read_name(kernel *self, const char *name) {
    snprintf(self->name, sizeof self->name, "%s", name);
    if (!take_word(&name, self->variant->name))
        return false;
    for (const kernel_setting *each = self->variant->settings; each && each->word; each++)
        if (take_word(&name, each->word))
            self->constants[each->constant] = each->value;
    return !*name;
}

static autotune_status open_variant(kernel *self) {
    TRY(self->variant->open(self));
    if (!(self->problem.flags & WITH_UPDATE) || self->variant->updates)
        return AUTOTUNE_OK;
    kernel_problem update = problem_update(&self->problem);
    self->update = calloc(1, sizeof *self->update);
    return self->update ? kernel_open(self->update, self->engine, &update, DEFAULT_VARIANT)
                        : OUT_OF_MEMORY("a kernel");
}

autotune_status kernel_open(kernel *self, engine *on, const kernel_problem *problem,
                            const char *name) {
    char text[PROBLEM_NAME_SIZE];
    bool any = strcmp(name, DEFAULT_VARIANT) == 0;
    const kernel_variant *declined = NULL;
    autotune_status status = FAIL(AUTOTUNE_ERROR_DEVICE, "it does not support this problem");
    for (const kernel_variant *const *each = on->backend->variants; *each; each++) {
        *self =
            (kernel){.problem = *problem, .variant = *each, .engine = on, .instead_of = declined};
        if (!read_name(self, any ? (*each)->name : name) || (any && !suits(*each, problem)) ||
            !takes(on, *each, problem))
            continue;
        status = open_variant(self);
        if (status == AUTOTUNE_OK)
            return status;
        kernel_close(self);
        declined = declined ? declined : *each;
        /* Falling back for want of memory would make the choice, and so the bits, vary by run. */
        if (status == AUTOTUNE_ERROR_MEMORY)
            break;
    }
    *self = (kernel){0};
    return FAIL_WITHIN(status, "kernel '%s' for %s", name, problem_name(problem, text));
}

autotune_status kernel_run(const kernel *self, void *const *operands) {
    autotune_status status = self->variant->run(self, operands);
    if (status != AUTOTUNE_OK || !self->update)
        return status;
    void *of_update[MOST_OPERANDS];
    problem_update_operands(operands, of_update);
    return kernel_run(self->update, of_update);
}

void kernel_close(kernel *self) {
    if (self->update)
        kernel_close(self->update);
    free(self->update);
    if (self->variant)
        self->variant->close(self);
    *self = (kernel){0};
}
