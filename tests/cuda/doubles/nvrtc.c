/* nvrtc.c - NVRTC's double: the host's C++ compiler builds the kernel's unchanged source. */
#include "tests/cuda/doubles/gpu.h"

#include <ftw.h>
#include <nvrtc.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const int architectures[] = {75, 80, 90, 100};
enum { ARCHITECTURES = sizeof architectures / sizeof *architectures, MOST_WORDS = 128 };

#define LOWERED_NAME "lowered_kernel"

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the header's name */
struct _nvrtcProgram {
    char folder[32];
    bool spills;
    code_header header;
    char *code, *log;
    char *expression; /* that names the kernel, or NULL for one of ours */
};

static FILE *open_in(nvrtcProgram program, const char *name, const char *mode) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", program->folder, name);
    for (char *slash = path + strlen(program->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, mode);
    if (!file)
        abort();
    return file;
}

static void put_file(nvrtcProgram program, const char *name, const char *text) {
    FILE *file = open_in(program, name, "w");
    fputs(text, file);
    fclose(file);
}

static char *get_file(nvrtcProgram program, const char *name, size_t *size) {
    FILE *file = open_in(program, name, "r");
    fseek(file, 0, SEEK_END);
    *size = (size_t)ftell(file);
    fseek(file, 0, SEEK_SET);
    char *bytes = calloc(*size + 64, 1);
    if (!bytes || fread(bytes, 1, *size, file) != *size)
        abort();
    fclose(file);
    return bytes;
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = CUDA_VERSION / 1000;
    *minor = 9;
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR";
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs) {
    *numArchs = ARCHITECTURES;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs) {
    memcpy(supportedArchs, architectures, sizeof architectures);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames) {
    (void)name;
    nvrtcProgram made = calloc(1, sizeof *made);
    if (!made)
        abort();
    *made = (struct _nvrtcProgram){"/tmp/autotune-nvrtc-XXXXXX",
                                   gpu_has_fault("spills") && strstr(src, "BLOCK 512\n"),
                                   {CODE_MAGIC}};
    if (!mkdtemp(made->folder))
        abort();
    put_file(made, "generated.cu", src);
    for (int i = 0; i < numHeaders; i++)
        put_file(made, includeNames[i], headers[i]);
    *prog = made;
    return NVRTC_SUCCESS;
}

static bool read_options(code_header *header, int count, const char *const *options) {
    static const char flag[] = "--gpu-architecture=";
    for (int i = 0; i < count; i++) {
        if (strncmp(options[i], flag, strlen(flag)) != 0)
            continue;
        header->portable = strstr(options[i], "=compute_");
        header->capability = (int)strtol(strchr(options[i], '_') + 1, NULL, 10);
    }
    for (size_t i = 0; i < ARCHITECTURES; i++)
        if (architectures[i] == header->capability)
            return true;
    return false;
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram prog, const char *name_expression) {
    if (prog->expression || prog->log)
        return gpu_refuse(CUDA_SUCCESS, "a second or a late name"), NVRTC_ERROR_INVALID_INPUT;
    prog->expression = strdup(name_expression);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetLoweredName(nvrtcProgram prog, const char *name_expression,
                                const char **lowered_name) {
    if (!prog->code || !prog->expression || strcmp(prog->expression, name_expression) != 0)
        return NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
    *lowered_name = LOWERED_NAME;
    return NVRTC_SUCCESS;
}

static void describe_kernel(nvrtcProgram program) {
    FILE *file = open_in(program, "generated.cu", "a");
    if (program->expression)
        fprintf(file, "DESCRIBE_KERNEL(" LOWERED_NAME ", 1024, %s)\n", program->expression);
    else
        fputs("DESCRIBE_KERNEL(NAME, BLOCK, NAME)\n", file);
    fclose(file);
}

/* Macros and folders mean the same to the host's compiler. */
static void pass_on(const char **command, int count, const char *const *options) {
    size_t used = 0;
    while (command[used])
        used++;
    for (int i = 0; i < count && used + 1 < MOST_WORDS; i++)
        if (strncmp(options[i], "-D", 2) == 0 || strncmp(options[i], "-I", 2) == 0)
            command[used++] = options[i];
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
    const char *command[MOST_WORDS] = {COMPILE_FOR_HOST, prog->folder, HOST_COMPILER, HOST_FLAGS};
    pid_t child = 0;
    int status = -1;
    size_t size = 0;
    if (!read_options(&prog->header, numOptions, options))
        return gpu_refuse(CUDA_SUCCESS, "no known architecture"), NVRTC_ERROR_INVALID_OPTION;
    if (gpu_has_fault("no-compiling"))
        return NVRTC_ERROR_INTERNAL_ERROR;
    describe_kernel(prog);
    pass_on(command, numOptions, options);
    if (posix_spawn(&child, command[0], NULL, NULL, (char *const *)command, environ) == 0)
        waitpid(child, &status, 0);
    if (status == 0 && !prog->expression)
        put_file(prog, "log", prog->spills ? "24 bytes spill stores" : "0 bytes spill stores");
    prog->log = get_file(prog, "log", &size);
    if (status != 0)
        return NVRTC_ERROR_COMPILATION;
    prog->code = get_file(prog, "kernel.so", &prog->header.size);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
    *logSizeRet = (prog->log ? strlen(prog->log) : 0) + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
    const char *text = prog->log ? prog->log : "";
    memcpy(log, text, strlen(text) + 1);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet) {
    *ptxSizeRet = sizeof prog->header + prog->header.size;
    return prog->code ? NVRTC_SUCCESS : NVRTC_ERROR_INVALID_PROGRAM;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx) {
    memcpy(mempcpy(ptx, &prog->header, sizeof prog->header), prog->code, prog->header.size);
    return NVRTC_SUCCESS;
}

/* A virtual architecture gives no cubin. */
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
    *cubinSizeRet = 0;
    return prog->header.portable ? NVRTC_SUCCESS : nvrtcGetPTXSize(prog, cubinSizeRet);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
    return prog->header.portable ? NVRTC_SUCCESS : nvrtcGetPTX(prog, cubin);
}

static int remove_one(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file;
    (void)kind;
    (void)place;
    return remove(path);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
    nftw((*prog)->folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free((*prog)->code);
    free((*prog)->log);
    free((*prog)->expression);
    free(*prog);
    *prog = NULL;
    return NVRTC_SUCCESS;
}
