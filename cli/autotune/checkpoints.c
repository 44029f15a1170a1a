#include "cli/autotune/checkpoints.h"

#include "base/log.h"
#include "cli/output_file.h"
#include "model/weights_file.h"

#include <string.h>
#include <sys/stat.h>

static autotune_status try_weights(const char *path, const builtin_model *model, bool *resumable) {
    autotune_model *described = builtin_build(model);
    autotune_model *sealed = NULL;
    autotune_status status = graph_seal(described, &sealed);
    autotune_model_free(described);
    TRY(status);
    weights_file file;
    status = weights_file_open(&file, path, sealed);
    *resumable = status == AUTOTUNE_OK && weights_file_metadata(&file, CHECKPOINT_STATE_KEY);
    autotune_model_free(sealed);
    return weights_file_close(&file, status);
}

autotune_status checkpoints_try_loading(const char *path, const builtin_model *model,
                                        bool *resumable) {
    kept_error error = {0};
    const builtin_model *public_form = NULL;
    if (error_keep(&error, try_weights(path, model, resumable)) != AUTOTUNE_OK &&
        strcmp(model->name, "resnet18") == 0 &&
        builtin_find("resnet18-imagenet", &public_form) == AUTOTUNE_OK &&
        try_weights(path, public_form, resumable) == AUTOTUNE_OK)
        return FAIL(error.status, "%s; these weights fit the model %s", error.message,
                    public_form->name);
    return error_raise(&error);
}

autotune_status checkpoints_try_saving(const arguments *given, const char *path,
                                       const builtin_model *model) {
    struct stat old;
    bool ours = false;
    TRY(output_spare_cache(given, path));
    TRY(output_try(path));
    if (stat(path, &old) != 0 || old.st_size == 0)
        return AUTOTUNE_OK;
    autotune_status status = try_weights(path, model, &ours);
    return ours ? AUTOTUNE_OK
                : INVALID("%s is not a checkpoint of %s that autotune wrote, and would be lost; "
                          "remove it, or name another (%s)",
                          path, model->name,
                          status == AUTOTUNE_OK ? "it holds weights alone" : autotune_last_error());
}

#define NOTE_FIELDS "{sI sI sI sI}"

autotune_status checkpoints_resume(const char *path, autotune_trainer *trainer, batches *stream,
                                   size_t *steps) {
    char *text = NULL;
    TRY(autotune_trainer_resume(trainer, path, &text));
    json_t *note = text ? json_loads(text, 0, NULL) : NULL;
    json_int_t taken = 0;
    json_int_t samples = 0;
    json_int_t random = 0;
    json_int_t position = 0;
    bool ours = json_unpack(note, NOTE_FIELDS, "steps", &taken, "samples", &samples, "random",
                            &random, "position", &position) == 0;
    json_decref(note);
    free(text);
    *steps = ours && taken > 0 ? (size_t)taken : 0;
    batches_place place = {(size_t)samples, (size_t)position, {(uint64_t)random}};
    if (!ours || !batches_seek(stream, place))
        LOG_WARNING("%s was trained on other data, so this data starts from its beginning", path);
    return AUTOTUNE_OK;
}

autotune_status checkpoints_save(const char *path, autotune_trainer *trainer, const batches *stream,
                                 size_t steps) {
    batches_place place = batches_tell(stream);
    json_t *note =
        json_pack(NOTE_FIELDS, "steps", (json_int_t)steps, "samples", (json_int_t)place.samples,
                  "random", (json_int_t)place.random.state, "position", (json_int_t)place.position);
    char *text = note ? json_to_text(note, JSON_COMPACT) : NULL;
    autotune_status status =
        text ? autotune_trainer_save(trainer, path, text) : OUT_OF_MEMORY("a checkpoint's note");
    free(text);
    json_decref(note);
    return status;
}
