#include "kernels/cuda/compiler.h"

#include "base/array.h"
#include "device/cuda/library.h"
#include "kernel_sources.h"
#include "kernels/cuda/source.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define NVRTC_FUNCTIONS(X)                                                                         \
    X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs)  \
    X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize)  \
    X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetPTXSize) X(nvrtcGetPTX)
/* clang-format on */

static struct { NVRTC_FUNCTIONS(NVIDIA_MEMBER) } nvrtc;

#define SYMBOL(function) NVIDIA_SYMBOL(nvrtc, function)
static nvidia_library library = {NVIDIA_SONAME("libnvrtc"),
                                 "install the CUDA toolkit, or pip's nvidia-cuda-nvrtc",
                                 (const nvidia_symbol[]){NVRTC_FUNCTIONS(SYMBOL){0}}};

#define NVRTC(function, ...) nvrtc_status(nvrtc.function(__VA_ARGS__), #function)

enum { MOST_FILES = 32, MOST_ARCHITECTURES = 64 };

static autotune_status nvrtc_status(nvrtcResult result, const char *function) {
    if (result == NVRTC_SUCCESS)
        return AUTOTUNE_OK;
    return FAIL(result == NVRTC_ERROR_OUT_OF_MEMORY ? AUTOTUNE_ERROR_MEMORY : AUTOTUNE_ERROR_DEVICE,
                "%s: %s", function, nvrtc.nvrtcGetErrorString(result));
}

static autotune_status start(int *major, int *minor) {
    TRY(nvidia_load(&library));
    return NVRTC(nvrtcVersion, major, minor);
}

autotune_status compiler_describe(char *text, size_t size) {
    int major = 0;
    int minor = 0;
    TRY(start(&major, &minor));
    snprintf(text, size, "NVRTC %d.%d", major, minor);
    return AUTOTUNE_OK;
}

/* The newest architecture that NVRTC knows and the GPU can run. */
static autotune_status choose_target(int capability, int *target) {
    int count = 0;
    int known[MOST_ARCHITECTURES];
    TRY(NVRTC(nvrtcGetNumSupportedArchs, &count));
    if (count > MOST_ARCHITECTURES)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "NVRTC lists %d architectures, too many", count);
    TRY(NVRTC(nvrtcGetSupportedArchs, known));
    *target = 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= capability && known[i] > *target)
            *target = known[i];
    return *target
               ? AUTOTUNE_OK
               : FAIL(AUTOTUNE_ERROR_DEVICE, "this NVRTC no longer compiles for sm_%d", capability);
}

/* ptxas reports "N bytes spill stores" for each function. */
static long spilled_bytes(const char *log) {
    long total = 0;
    for (const char *at = log; (at = strstr(at, " bytes spill stores")); at++) {
        const char *number = at;
        while (number > log && number[-1] >= '0' && number[-1] <= '9')
            number--;
        total += strtol(number, NULL, 10);
    }
    return total;
}

static autotune_status judge(nvrtcProgram program, nvrtcResult result) {
    size_t size = 0;
    TRY(NVRTC(nvrtcGetProgramLogSize, program, &size));
    char *log = calloc(size + 1, 1);
    autotune_status status = log ? NVRTC(nvrtcGetProgramLog, program, log) : OUT_OF_MEMORY("a log");
    if (status == AUTOTUNE_OK && result != NVRTC_SUCCESS) {
        status = nvrtc_status(result, "nvrtcCompileProgram");
        autotune_set_error("%s: %s", autotune_last_error(), log);
    } else if (status == AUTOTUNE_OK && spilled_bytes(log) > 0) {
        status =
            FAIL(AUTOTUNE_ERROR_DEVICE, "it spills %ld bytes of registers", spilled_bytes(log));
    }
    free(log);
    return status;
}

static autotune_status build(nvrtcProgram program, int capability, gpu_code *code) {
    int major = 0;
    int minor = 0;
    int target = 0;
    char text[64];
    TRY(start(&major, &minor));
    TRY(choose_target(capability, &target));
    /* NVRTC opens this by name alone, which fails in a wheel's folder. */
    snprintf(text, sizeof text, "libnvrtc-builtins.so.%d.%d", major, minor);
    nvidia_load_beside(&library, text);

    bool native = target == capability;
    snprintf(text, sizeof text, "--gpu-architecture=%s_%d", native ? "sm" : "compute", target);
    const char *options[] = {text, "--std=c++17", "--ptxas-options=-v", "--no-cache"};
    /* NVRTC's own cache came with 12.9. A hit in it would skip ptxas's report of spills. */
    int count = COUNT_OF(options) - (100 * major + minor < 1209);
    TRY(judge(program, nvrtc.nvrtcCompileProgram(program, count, options)));

    TRY(native ? NVRTC(nvrtcGetCUBINSize, program, &code->size)
               : NVRTC(nvrtcGetPTXSize, program, &code->size));
    code->bytes = calloc(code->size + 1, 1);
    if (!code->bytes)
        return OUT_OF_MEMORY("a compiled kernel");
    return native ? NVRTC(nvrtcGetCUBIN, program, code->bytes)
                  : NVRTC(nvrtcGetPTX, program, code->bytes);
}

autotune_status compiler_compile(const char *source, int capability, gpu_code *code) {
    const char *names[MOST_FILES];
    const char *texts[MOST_FILES];
    int count = 0;
    for (; count < MOST_FILES && embedded_files[count].name; count++) {
        names[count] = embedded_files[count].name;
        texts[count] = embedded_files[count].text;
    }
    nvrtcProgram program = NULL;
    *code = (gpu_code){0};
    TRY(nvidia_load(&library));
    TRY(NVRTC(nvrtcCreateProgram, &program, source, "generated.cu", count, texts, names));
    autotune_status status = build(program, capability, code);
    nvrtc.nvrtcDestroyProgram(&program);
    return status;
}

autotune_status compiler_fetch(const char *source, int capability, gpu_code *code) {
    char version[32];
    *code = (gpu_code){0};
    TRY(compiler_describe(version, sizeof version));
    hash key = {0};
    hash_text(&key, source);
    hash_text(&key, KERNEL_SOURCES_HASH);
    hash_text(&key, version);
    hash_text(&key, library.path); /* tells patch releases apart */
    hash_number(&key, (uint64_t)capability);
    if (cubin_cache_read(&key, code))
        return AUTOTUNE_OK;
    TRY(compiler_compile(source, capability, code));
    cubin_cache_write(&key, code);
    return AUTOTUNE_OK;
}
