#include "cli/autotune/cuda_findings.h"

/* With the CPU chosen, the one question is whether a GPU could have been. */
static json_t *examine_gpu(void) {
    device gpu;
    bool works = device_open(&gpu, "cuda", NULL) == AUTOTUNE_OK;
    json_t *found = json_pack("{so so}", "device", json_from_text(works ? gpu.identity : NULL),
                              "problem", json_from_text(works ? NULL : autotune_last_error()));
    device_close(&gpu);
    return found;
}

#ifdef AUTOTUNE_CUDA
#include "base/array.h"
#include "device/cuda/cuda_device.h"
#include "profiler/cuda/tracer.h"

static autotune_status describe_nvml(char *text, size_t size) {
    snprintf(text, size, "found");
    return nvml_start();
}

json_t *examine_cuda(const device *chosen) {
    static const struct {
        const char *name;
        autotune_status (*describe)(char *text, size_t size);
    } parts[] = {
        {"cupti", tracer_describe}, {"cudnn", cuda_describe_cudnn}, {"nvml", describe_nvml}};
    if (chosen->kind != &cuda_device)
        return examine_gpu();
    json_t *found = json_pack("{so sn so}", "device", json_from_text(chosen->identity), "problem",
                              "driver", json_from_text(chosen->versions));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char text[64];
        bool works = parts[i].describe(text, sizeof text) == AUTOTUNE_OK;
        found =
            json_put(found, parts[i].name, json_from_text(works ? text : autotune_last_error()));
    }
    return found;
}
#else
json_t *examine_cuda(const device *chosen) {
    (void)chosen;
    return examine_gpu();
}
#endif
