/* record_gpu.c - writes into the working folder what tests without a GPU can use of a real one:
 *
 *   cupti.bin    CUPTI's buffers for one step and its two markers, end to end
 *   cupti.txt    the kernels' names in the same order, since a record only points to its name
 *   device.json  the GPU as cuDNN describes it
 *
 * It takes the options of `autotune search`, and the model as --model NAME. */
#include "bench/support/model_program.h"
#include "device/cuda/driver.h"
#include "model/trainer.h"
#include "profiler/cuda/records.h"
#include "profiler/timer.h"

#include <stdio.h>

#define CUPTI_FUNCTIONS(X) X(cuptiActivityRegisterCallbacks) X(cuptiActivityGetNextRecord)
#define SYMBOL(function) NVIDIA_SYMBOL(cupti, function)

static struct { CUPTI_FUNCTIONS(NVIDIA_MEMBER) } cupti;
static nvidia_library library = {NVIDIA_SONAME("libcupti"), "",
                                 (const nvidia_symbol[]){CUPTI_FUNCTIONS(SYMBOL){0}}};
static FILE *records, *names;

static void CUPTIAPI lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *size = 1 << 20;
    *buffer = calloc(*size, 1);
    *most_records = 0;
}

static void CUPTIAPI keep(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t used) {
    (void)context;
    (void)stream;
    (void)size;
    CUpti_Activity *record = NULL;
    while (used && cupti.cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS)
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            fprintf(names, "%s\n", ((const kernel_record *)record)->name);
    fwrite(buffer, 1, used, records);
    free(buffer);
}

/* The timer sets the markers and flushes as ever, but the buffers come here. */
static autotune_status trace_step(workbench *bench, timer *clock) {
    autotune_batch batch = batches_next(&bench->batches);
    TRY(autotune_trainer_step(bench->trainer, &batch, NULL));
    TRY(timer_open(clock, &bench->trainer->engine.device));
    TRY(nvidia_load(&library));
    if (clock->kind != &cupti_timer || cupti.cuptiActivityRegisterCallbacks(lend, keep))
        return FAIL(AUTOTUNE_ERROR_DEVICE, "CUPTI does not trace here");
    TRY(clock->kind->begin(clock));
    TRY(autotune_trainer_step(bench->trainer, &batch, NULL));
    return clock->kind->end(clock, &(timer_sample){0});
}

static autotune_status record_step(workbench *bench) {
    timer clock = {0};
    records = fopen("cupti.bin", "wb");
    names = fopen("cupti.txt", "w");
    autotune_status status =
        records && names ? trace_step(bench, &clock) : INVALID("cannot write in this folder");
    timer_close(&clock);
    return status;
}

#ifdef AUTOTUNE_CUDNN
#include "kernels/cuda/cudnn_builder.h"

static autotune_status describe_device(const device *gpu) {
    descriptor properties = NULL;
    char json[4096] = "";
    int64_t size = 0;
    TRY(cudnn_load());
    TRY(descriptor_make(&properties, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
                        ATTRIBUTES(VALUE_OF(DEVICEPROP_DEVICE_ID, INT32, int32_t, gpu->ordinal))));
    autotune_status status =
        CUDNN(cudnnBackendGetAttribute, properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
              CUDNN_TYPE_CHAR, sizeof json - 1, &size, json);
    descriptor_free(properties);
    TRY(status);
    FILE *file = fopen("device.json", "w");
    if (!file)
        return INVALID("cannot write in this folder");
    fprintf(file, "%s\n", json);
    fclose(file);
    return AUTOTUNE_OK;
}
#endif

static autotune_status record(workbench *bench) {
    TRY(record_step(bench));
#ifdef AUTOTUNE_CUDNN
    const device *gpu = &bench->engine.device;
    if (IN_CONTEXT(gpu, describe_device(gpu)) != AUTOTUNE_OK)
        fprintf(stderr, "there is no device.json: %s\n", autotune_last_error());
#endif
    return AUTOTUNE_OK;
}

int main(int argc, char **argv) {
    return model_program_main(argc, argv, record);
}
