/* safetensors.c - a safetensors file: its every tensor, and then as a small model's checkpoint. */
#include "fuzz/target.h"
#include "model/weights_file.h"

static void read_tensors(const char *path) {
    safetensors file;
    autotune_status status = safetensors_open(&file, path);
    expect_a_cause(status);
    for (size_t i = 0; status == AUTOTUNE_OK && i < file.count; i++) {
        const stored_tensor *tensor = &file.tensors[i];
        float *values =
            calloc(tensor->type == AUTOTUNE_BYTES ? 1 : tensor->count + 1, sizeof(float));
        if (!values || safetensors_find(&file, tensor->name) != tensor)
            abort();
        expect_a_cause(safetensors_read(&file, tensor, values));
        free(values);
    }
    safetensors_close(&file);
}

/* The model of tests/fixtures/checkpoint-v1.safetensors. */
static autotune_trainer *make_trainer(void) {
    autotune_model *model = autotune_model_new("line");
    autotune_tensor x = autotune_model_input(model, 1, (size_t[]){3});
    x = autotune_model_batch_norm(model, "norm", x, 0, 0);
    autotune_model_cross_entropy(model, autotune_model_dense(model, "head", x, 2));
    autotune_trainer_options options = {sizeof options, "cpu", 1};
    autotune_trainer *trainer = NULL;
    if (trainer_create(model, NULL, 2, &options, &trainer) != AUTOTUNE_OK)
        abort();
    autotune_model_free(model);
    return trainer;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static autotune_trainer *trainer;
    const char *path = as_file(data, size);
    char *note = NULL;
    trainer = trainer ? trainer : make_trainer();
    read_tensors(path);
    expect_a_cause(autotune_trainer_resume(trainer, path, &note));
    free(note);
    return 0;
}
