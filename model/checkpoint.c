/* checkpoint.c - a trainer's whole state, to and from a file. docs/files.md gives the format. */
#include "base/array.h"
#include "base/text.h"
#include "model/weights_file.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NOTE_KEY "autotune.note"

enum { FORMAT_VERSION = 1 };

static const home kept_homes[] = {HOME_WEIGHTS, HOME_FIRST_MOMENTS, HOME_SECOND_MOMENTS};

/* Rules of one family give their moments the same meaning. */
static const char *optimizer_family(const autotune_trainer *trainer) {
    if (trainer->rule.adaptive)
        return "adam";
    return trainer->homes[HOME_FIRST_MOMENTS] ? "sgd+momentum" : "sgd";
}

typedef struct origin {
    home where;
    const graph_node *node;
} origin;

typedef struct contents {
    autotune_trainer *trainer;
    stored_tensor *tensors; /* it owns their names */
    origin *origins;
    size_t count;
} contents;

static autotune_status list_contents(contents *self) {
    const autotune_model *graph = self->trainer->graph;
    self->tensors = calloc(COUNT_OF(kept_homes) * graph->node_count, sizeof *self->tensors);
    self->origins = calloc(COUNT_OF(kept_homes) * graph->node_count, sizeof *self->origins);
    if (!self->tensors || !self->origins)
        return OUT_OF_MEMORY("a list of tensors");
    for (const home *where = kept_homes; where < kept_homes + COUNT_OF(kept_homes); where++) {
        for (const graph_node *node = graph->nodes; node < graph->nodes + graph->node_count;
             node++) {
            char *name = NULL;
            if (!self->trainer->homes[*where] || !node_lives_in(node, *where))
                continue;
            if (asprintf(&name, "%s%s", weights_file_home_prefix(*where), node->name) < 0)
                return OUT_OF_MEMORY("a list of tensors");
            self->origins[self->count] = (origin){*where, node};
            self->tensors[self->count] = node_as_stored(node);
            self->tensors[self->count++].name = name;
        }
    }
    return AUTOTUNE_OK;
}

/* A run that has diverged must not replace its last good checkpoint. */
static autotune_status fetch(void *user, size_t index, float *values) {
    const contents *self = user;
    const origin *from = &self->origins[index];
    TRY(trainer_read_tensor(self->trainer, from->where, from->node, values));
    for (size_t i = 0; i < self->tensors[index].count; i++)
        if (!isfinite(values[i]))
            return FAIL(AUTOTUNE_ERROR_WORKLOAD, "tensor '%s' is not finite",
                        self->tensors[index].name);
    return AUTOTUNE_OK;
}

/* The control's other fields are set anew by each step. */
static autotune_status describe_state(autotune_trainer *trainer, const char *note,
                                      json_t **metadata) {
    update_control control;
    TRY(engine_read(&trainer->engine, &control, trainer->homes[HOME_CONTROL], sizeof control));
    json_t *state =
        json_pack("{si ss sI sf sI sf si}", "version", FORMAT_VERSION, "optimizer",
                  optimizer_family(trainer), "step", (json_int_t)control.step, "learning_rate",
                  (double)control.learning_rate, "seed", (json_int_t)control.seed, "loss_scale",
                  (double)control.loss_scale, "good_steps", control.good_steps);
    char *text = state ? json_to_text(state, JSON_COMPACT | JSON_STYLE) : NULL;
    /* transformers reads no file without a format. */
    *metadata =
        json_pack("{ss ss ss*}", "format", "pt", CHECKPOINT_STATE_KEY, text, NOTE_KEY, note);
    free(text);
    json_decref(state);
    return *metadata ? AUTOTUNE_OK : OUT_OF_MEMORY("its header");
}

static autotune_status check_arguments(const autotune_trainer *trainer, const char *path) {
    return trainer && path && *path ? AUTOTUNE_OK : INVALID("the trainer or the path is missing");
}

autotune_status autotune_trainer_save(autotune_trainer *trainer, const char *path,
                                      const char *note) {
    TRY(check_arguments(trainer, path));
    if (note && !text_is_utf8(note))
        return INVALID("the checkpoint's note is not UTF-8");
    contents all = {trainer};
    json_t *metadata = NULL;
    autotune_status status = describe_state(trainer, note, &metadata);
    if (status == AUTOTUNE_OK)
        status = list_contents(&all);
    if (status == AUTOTUNE_OK)
        status = safetensors_write(path,
                                   &(tensor_source){all.tensors, all.count, metadata, fetch, &all});
    for (size_t i = 0; i < all.count; i++)
        free((char *)all.tensors[i].name);
    free(all.tensors);
    free(all.origins);
    json_decref(metadata);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "cannot save %s", path);
}

static autotune_status read_state(const autotune_trainer *trainer, json_t *state,
                                  update_control *control) {
    json_int_t version = json_integer_at(state, "version");
    json_int_t step = 0;
    json_int_t seed = 0;
    int good_steps = 0;
    const char *family = NULL;
    double rate = 0;
    double scale = 0;
    if (version > FORMAT_VERSION)
        return INVALID("its format is version %lld, but this library reads up to %d", version,
                       FORMAT_VERSION);
    if (version < 1 ||
        json_unpack(state, "{ss sI sF sI sF si}", "optimizer", &family, "step", &step,
                    "learning_rate", &rate, "seed", &seed, "loss_scale", &scale, "good_steps",
                    &good_steps) != 0 ||
        step < 0 || step > LLONG_MAX / 2 || seed < 0 || seed > UINT_MAX || good_steps < 0 ||
        good_steps > STEPS_BEFORE_GROWTH || rate < 0 || rate > FLT_MAX || scale < 0 ||
        scale > FLT_MAX)
        return INVALID("its " CHECKPOINT_STATE_KEY " is damaged");
    if (strcmp(family, optimizer_family(trainer)) != 0)
        return INVALID("it holds the state of %s, but the trainer uses %s; load its weights alone",
                       family, optimizer_family(trainer));
    *control = (update_control){.step = step,
                                .learning_rate = (float)rate,
                                .loss_scale = (float)scale,
                                .good_steps = good_steps,
                                .seed = (unsigned)seed};
    return AUTOTUNE_OK;
}

/* Everything is checked before anything changes. */
static autotune_status resume(const weights_file *file, autotune_trainer *trainer, char **note) {
    const char *text = weights_file_metadata(file, CHECKPOINT_STATE_KEY);
    if (!text)
        return INVALID("it has weights, but no optimizer state to resume; load its weights alone");
    update_control control;
    json_t *state = json_loads(text, 0, NULL);
    autotune_status status = read_state(trainer, state, &control);
    json_decref(state);
    TRY(status);
    for (size_t i = 0; i < COUNT_OF(kept_homes); i++)
        if (trainer->homes[kept_homes[i]])
            TRY(weights_file_check(file, trainer->graph, kept_homes[i]));
    text = weights_file_metadata(file, NOTE_KEY);
    *note = text ? strdup(text) : NULL;
    if (text && !*note)
        return OUT_OF_MEMORY("its note");
    for (size_t i = 0; i < COUNT_OF(kept_homes); i++)
        if (trainer->homes[kept_homes[i]])
            TRY(weights_file_load(file, trainer, kept_homes[i]));
    return engine_write(&trainer->engine, trainer->homes[HOME_CONTROL], &control, sizeof control);
}

autotune_status autotune_trainer_resume(autotune_trainer *trainer, const char *path, char **note) {
    if (note)
        *note = NULL;
    TRY(check_arguments(trainer, path));
    weights_file file;
    char *found = NULL;
    autotune_status status = weights_file_open(&file, path, trainer->graph);
    if (status == AUTOTUNE_OK)
        status = resume(&file, trainer, &found);
    if (status == AUTOTUNE_OK && note)
        *note = found;
    else
        free(found);
    return weights_file_close(&file, status);
}

autotune_status autotune_trainer_load(autotune_trainer *trainer, const char *path) {
    TRY(check_arguments(trainer, path));
    weights_file file;
    autotune_status status = weights_file_open(&file, path, trainer->graph);
    if (status == AUTOTUNE_OK)
        status = weights_file_load(&file, trainer, HOME_WEIGHTS);
    return weights_file_close(&file, status);
}
