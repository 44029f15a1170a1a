/* NVIDIA's own cuDNN plans the built-in models' graphs for an H100 that is only described.
 *
 * Each batch norm takes a second to compile and is no default, so one of each form is planned. With
 * PLAN_EVERY_GRAPH set all are, and every graph with every choice of engine. */
#include "base/array.h"
#include "base/text.h"
#include "cli/models.h"
#include "kernels/cuda/cudnn_plan.h"
#include "kernels/cuda/cudnn_variants.h"
#include "model/program.h"
#include "ops/survey.h"
#include "tests/cuda/cudnn/malformed.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static const char h100[] =
    "{\"deviceVer\":900, \"driverVer\":13000, \"deviceName\":\"NVIDIA H100 80GB HBM3\","
    " \"multiProcessorCount\":132, \"warpSize\":32, \"maxSharedMemoryPerBlock\":49152,"
    " \"maxSharedMemoryPerBlockOptin\":232448, \"reservedSharedMemoryPerBlock\":1024,"
    " \"maxRegistersPerSM\":65536, \"regsPerBlock\":65536, \"maxCtasPerSM\":32,"
    " \"maxThreadsPerBlock\":1024, \"maxThreadsPerSM\":2048, \"maxBlockSize\":[1024,1024,64],"
    " \"maxGridSize\":[2147483647,65535,65535], \"totalGlobalMem\":85017493504,"
    " \"l2CacheSize\":52428800, \"smClockRateKHz\":1980000, \"memClockRateKHz\":2619000,"
    " \"supportCoopLaunch\":1, \"pciDeviceId\":0, \"isTccDriver\":0, \"cudaDeviceId\":0,"
    " \"memoryBusWidth\":5120, \"oversizedSharedMemoryPerBlock\":0, \"smCountOrigin\":0}";

static cudnn_target target;

static void describe_h100(void) {
    char here[PATH_MAX];
    sandbox_enter();
    cr_assert(getcwd(here, sizeof here));
    setenv("XDG_CACHE_HOME", here, 1);
    cr_assert(dlopen(BUILD_DIR "/tests/empty-driver/libcuda.so.1", RTLD_NOW), "%s", dlerror());
    EXPECT_OK(cudnn_load());
    EXPECT_OK(descriptor_make(
        &target.properties, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
        ATTRIBUTES(ARRAY_OF(DEVICEPROP_JSON_REPRESENTATION, CHAR, sizeof h100, h100))));
}

static void forget_h100(void) {
    descriptor_free(target.properties);
    sandbox_leave();
}

TestSuite(real_cudnn, .init = describe_h100, .fini = forget_h100);

static bool has_note(const cudnn_plan *plan, cudnnBackendNumericalNote_t wanted) {
    descriptor chosen = NULL;
    cudnnBackendNumericalNote_t notes[64];
    int64_t count = 0;
    EXPECT_OK(CUDNN(cudnnBackendCreateDescriptor, CUDNN_BACKEND_ENGINE_DESCRIPTOR, &chosen));
    EXPECT_OK(CUDNN(cudnnBackendGetAttribute, plan->config, CUDNN_ATTR_ENGINECFG_ENGINE,
                    CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, (void *)&chosen));
    EXPECT_OK(CUDNN(cudnnBackendGetAttribute, chosen, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                    CUDNN_TYPE_NUMERICAL_NOTE, COUNT_OF(notes), &count, notes));
    descriptor_free(chosen);
    while (count > 0 && notes[count - 1] != wanted)
        count--;
    return count > 0;
}

/* A later choice need not exist. Whatever is planned must come back from the cache. */
static void expect_plan(cudnn_request request) {
    const kernel_problem *p = request.problem;
    char name[PROBLEM_NAME_SIZE];
    cudnn_plan made;
    cudnn_plan again;
    problem_name(p, name);
    if (cudnn_plan_make(&made, &target, request) != AUTOTUNE_OK) {
        cr_expect(request.choice > 0 && strstr(autotune_last_error(), "cuDNN offers"), "%s: %s",
                  name, autotune_last_error());
        cudnn_plan_free(&made);
        return;
    }
    cr_assert_not(made.was_cached, "%s", name);
    cr_expect_not(has_note(&made, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC), "%s", name);
    if (p->type == AUTOTUNE_F32 && !(p->flags & WITH_TF32))
        cr_expect_not(has_note(&made, CUDNN_NUMERICAL_NOTE_TENSOR_CORE), "%s", name);
    /* For a window of one pixel, the heuristic may put an engine without them first. */
    else if (problem_is_convolution(p) && p->image.x.block >= 64 && p->image.window_width > 1 &&
             request.choice == 0)
        cr_expect(has_note(&made, CUDNN_NUMERICAL_NOTE_TENSOR_CORE), "%s", name);
    EXPECT_OK(cudnn_plan_make(&again, &target, request));
    cr_expect(again.was_cached && again.workspace_size == made.workspace_size, "%s", name);
    cudnn_plan_free(&again);
    cudnn_plan_free(&made);
}

typedef struct tally {
    json_t *seen;
    size_t convolutions, others;
} tally;

static bool is_new(tally *self, const char *name) {
    bool known = json_object_get(self->seen, name);
    json_object_set_new(self->seen, name, json_true());
    return !known;
}

static autotune_status plan_once(void *context, const kernel_problem *p) {
    tally *self = context;
    bool everything = text_from_environment("PLAN_EVERY_GRAPH");
    bool convolves = problem_is_convolution(p);
    bool attends = p->op == KERNEL_ATTENTION || p->op == KERNEL_ATTENTION_BACKWARD;
    char name[PROBLEM_NAME_SIZE];
    problem_name(p, name);
    if (!problem_suits_cudnn(p)) {
        cr_expect(!convolves && (!attends || p->type == AUTOTUNE_F32), "%s", name);
        return AUTOTUNE_OK;
    }
    if (!convolves && !attends && !everything)
        snprintf(name, sizeof name, "%d %d %u", p->op, p->type, p->flags);
    if (!is_new(self, name))
        return AUTOTUNE_OK;
    ++*(convolves ? &self->convolutions : &self->others);
    int choices = convolves ? CUDNN_CHOICES : CUDNN_NORM_VARIANTS;
    for (int choice = 0; choice < (everything ? choices : 1); choice++)
        expect_plan((cudnn_request){p, .choice = choice});
    return AUTOTUNE_OK;
}

/* A batch of 0 is the model's usual one. */
static void plan_model(tally *self, const char *name, size_t batch) {
    const builtin_model *builtin = NULL;
    autotune_model *sealed = NULL;
    EXPECT_OK(builtin_find(name, &builtin));
    autotune_model *model = builtin_build(builtin);
    EXPECT_OK(graph_seal(model, &sealed));
    for (int i = 0; i < 4 * GPU_PRECISIONS; i++) {
        /* Not max-autotune, whose batch norms keep masks and so are never cuDNN's. */
        recipe how = {&precisions[i / 4], i % 2 ? COMPILE_EAGER : COMPILE_REDUCE_OVERHEAD,
                      FORM_FUSED,         i / 2 % 2 ? LAYOUT_NHWC : LAYOUT_NCHW,
                      OPTIONAL_FLAGS,     1};
        program step;
        EXPECT_OK(program_compile(&step, sealed, &(update_rule){.rest1 = 1}, how, PURPOSE_TRAIN,
                                  batch ? batch : builtin->batch));
        for (size_t n = 0; n < step.instruction_count; n++)
            plan_once(self, &step.instructions[n].problem);
        program_free(&step);
    }
    autotune_model_free(sealed);
    autotune_model_free(model);
    cr_log_info("after %s: %zu convolutions and %zu other graphs", name, self->convolutions,
                self->others);
}

Test(real_cudnn, plans_the_resnets) {
    tally counts = {keep_json(json_object())};
    plan_model(&counts, "resnet18", 0);
    plan_model(&counts, "resnet50", 0);
    cr_expect(counts.convolutions > 600 && counts.others >= 12);
}

Test(real_cudnn, plans_the_gpts) {
    tally counts = {keep_json(json_object())};
    plan_model(&counts, "gpt2", 0);
    plan_model(&counts, "gpt-tiny", 0);
    cr_expect_eq(counts.others, 8);
}

Test(real_cudnn, fuses_the_gradient_of_long_sequences) {
    kernel_problem problem = {KERNEL_ATTENTION_BACKWARD,
                              AUTOTUNE_BF16,
                              AUTOTUNE_BF16,
                              (size_t)16 * 2048,
                              768,
                              0,
                              WITH_CAUSAL,
                              .layer = {2048, 12}};
    expect_plan((cudnn_request){&problem});
}

Test(real_cudnn, plans_large_batches) {
    tally counts = {keep_json(json_object())};
    if (!text_from_environment("PLAN_LARGE_BATCHES"))
        cr_skip_test("PLAN_LARGE_BATCHES is not set");
    plan_model(&counts, "resnet18", 512);
    plan_model(&counts, "resnet50", 256);
    plan_model(&counts, "gpt-tiny", 64);
    plan_model(&counts, "gpt2", 16);
}

Test(real_cudnn, refuses_what_its_double_refuses) {
    expect_malformed_graphs_to_be_refused(&target);
}

static autotune_status plan_convolution(void *context, const kernel_problem *p) {
    return problem_is_convolution(p) ? plan_once(context, p) : AUTOTUNE_OK;
}

static autotune_status plan_full_attention(void *context, const kernel_problem *p) {
    return p->flags & WITH_CAUSAL ? AUTOTUNE_OK : plan_once(context, p);
}

Test(real_cudnn, plans_odd_sizes_biases_and_attention_without_a_mask) {
    tally counts = {keep_json(json_object())};
    for (unsigned i = 0; i < 2 * GPU_PRECISIONS; i++)
        EXPECT_OK(survey_images(
            &(layer_survey){&precisions[i / 2], 2, 3, 3, 9, 5, i % 2, plan_convolution, &counts}));
    EXPECT_OK(survey_sequences(&(layer_survey){&precisions[PRECISION_BF16], 2, 32, 9, 5,
                                               .visit = plan_full_attention, &counts}));
    cr_expect(counts.convolutions == (size_t)8 * 18 && counts.others == 2);
}
