/* GPUs, drivers and libraries that are missing, old, full or broken. */
#include "base/array.h"
#include "base/path.h"
#include "device/cuda/library.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/programs.h"

#include <glob.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

TestSuite(double_faults, ON_GPU);

static const kernel_problem relu = {KERNEL_RELU, AUTOTUNE_F32, AUTOTUNE_F32, 3, 5};

static autotune_status open_relu(const char *variant) {
    engine on;
    kernel subject = {0};
    autotune_status status = engine_open(&on, "cuda", 0);
    if (status == AUTOTUNE_OK)
        status = kernel_open(&subject, &on, &relu, variant);
    kernel_close(&subject);
    engine_close(&on);
    return status;
}

/* A cache of compiled kernels that starts empty. */
static void use_own_cache(void) {
    char here[PATH_MAX];
    cr_assert(getcwd(here, sizeof here));
    setenv("XDG_CACHE_HOME", here, 1);
}

Test(double_faults, the_default_device_is_the_gpu_if_there_is_one_and_is_named) {
    static const char line[] = "bin/autotune train mlp --no-tune --batch 1 --steps 1";
    setenv("AUTOTUNE_LOG", "info", 1);
    EXPECT_CONTAINS(run(line, 0).err, "using cuda: test double");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    EXPECT_CONTAINS(run(line, 0).err, "using cpu: ");
    EXPECT_CONTAINS(run("bin/autotune search mlp --device cuda", 1).err, "the driver sees no GPU");
    EXPECT_CONTAINS(run("bin/autotune doctor", 0).out, "the driver sees no GPU");
}

Test(double_faults, an_old_driver_is_named) {
    plant("old-driver");
    EXPECT_ERROR(open_relu(DEFAULT_VARIANT), AUTOTUNE_ERROR_DEVICE, "the driver is for CUDA 11.8");
}

Test(double_faults, precisions_that_the_gpu_lacks_are_left_out_with_a_reason) {
    engine on;
    plant("old-gpu");
    EXPECT_OK(engine_open(&on, "cuda", 0));
    EXPECT_CONTAINS(on.backend->refuses_precision(&on, "bf16"), "8.0");
    cr_expect_null(on.backend->refuses_precision(&on, "fp16"));
    EXPECT_CONTAINS(on.backend->refuses_precision(&on, "int16"), "for CPUs");
    engine_close(&on);
    plant("");
    setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
    EXPECT_OK(engine_open(&on, "cuda", 0));
    EXPECT_CONTAINS(on.backend->refuses_precision(&on, "tf32"), "NVIDIA_TF32_OVERRIDE");
    EXPECT_CONTAINS(on.device.identity, "NVIDIA_TF32_OVERRIDE=0");
    engine_close(&on);
}

Test(double_faults, a_gpu_newer_than_the_compiler_gets_portable_code) {
    plant("future-gpu");
    EXPECT_OK(open_relu(DEFAULT_VARIANT));
}

Test(double_faults, a_variant_that_spills_is_dropped) {
    use_own_cache();
    plant("spills");
    for (int attempt = 0; attempt < 2; attempt++)
        EXPECT_ERROR(open_relu("nvrtc-512x4"), AUTOTUNE_ERROR_DEVICE, "it spills 24 bytes");
    EXPECT_OK(open_relu("nvrtc-128x4"));
}

Test(double_faults, compiled_kernels_are_cached_and_a_bad_cache_does_no_harm) {
    glob_t found;
    size_t size = 0;
    use_own_cache();
    EXPECT_OK(open_relu(DEFAULT_VARIANT));
    plant("no-compiling");
    EXPECT_OK(open_relu(DEFAULT_VARIANT));
    plant("no-compiling,old-gpu");
    EXPECT_ERROR(open_relu(DEFAULT_VARIANT), AUTOTUNE_ERROR_DEVICE, "nvrtcCompileProgram");

    cr_assert(glob("autotune/code/*", 0, NULL, &found) == 0 && found.gl_pathc == 1);
    char *code = read_file(found.gl_pathv[0], &size);
    code[size / 2] ^= 1;
    write_file(found.gl_pathv[0], code, size);
    globfree(&found);
    plant("no-compiling");
    EXPECT_ERROR(open_relu(DEFAULT_VARIANT), AUTOTUNE_ERROR_DEVICE, "nvrtcCompileProgram");
    plant("");
    EXPECT_OK(open_relu(DEFAULT_VARIANT));
    setenv("XDG_CACHE_HOME", "/dev/null", 1);
    EXPECT_OK(open_relu(DEFAULT_VARIANT));
}

Test(double_faults, a_sticky_error_comes_late_and_says_what_to_do) {
    autotune_trainer *trainer = trainer_on("cuda", small_mlp(), NULL, (recipe){FP32});
    autotune_batch batch = tangle_batch(TANGLE_BATCH, 1);
    double loss = 0;
    plant("crash");
    EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    EXPECT_ERROR(autotune_trainer_step(trainer, &batch, &loss), AUTOTUNE_ERROR_DEVICE,
                 "only a new process can use the GPU again");
    autotune_trainer_free(trainer);
}

Test(double_faults, a_faulty_back_end_fails_its_first_search_loudly) {
    autotune_model *model = small_mlp();
    autotune_batch sample = tangle_batch(TANGLE_BATCH, 1);
    autotune_trainer *trainer = NULL;
    plant("wrong-products");
    setenv("AUTOTUNE_PIN", "compile!=max-autotune", 1);
    EXPECT_ERROR(autotune_quick_optimize(model, NULL, &sample, NULL, &trainer),
                 AUTOTUNE_ERROR_WORKLOAD,
                 "the back end is faulty on cuda: test double (not a GPU), sm_90, 4 SMs, 2 GiB: "
                 "kernel 'cublaslt' for matmul_f32_21x16x5_bt_bias: 256 of its results are off");
    cr_expect_eq(json_array_size(stored_entries()), 0);
    autotune_model_free(model);
}

static void install(const char *from, const char *to) {
    size_t size = 0;
    char *bytes = read_file(from, &size);
    EXPECT_OK(path_make_folders(keep_memory(strdup(to))));
    write_file(to, bytes, size);
}

Test(double_faults, libraries_are_found_in_toolkits_and_wheels) {
    const char *const places[][3] = {
        {"CUDA_HOME", "", "extras/CUPTI/lib64"},
        {"VIRTUAL_ENV", "", "lib/python3.12/site-packages/nvidia/cu13/lib"},
        {"PYTHONPATH", "", "nvidia/cublas/lib"},
        {"PATH", "/bin", "lib/python3/dist-packages/nvidia/cu13/lib"}};
    char here[PATH_MAX];
    char text[2 * PATH_MAX];
    cr_assert(getcwd(here, sizeof here));
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char soname[32];
        void *function = NULL;
        snprintf(soname, sizeof soname, "libsought%zu.so.1", i);
        nvidia_library sought = {soname, "install it",
                                 (const nvidia_symbol[]){{"nvmlInit_v2", (void *)&function}, {0}}};
        nvidia_library again = sought;
        EXPECT_ERROR(nvidia_load(&sought), AUTOTUNE_ERROR_DEVICE, "; install it");
        snprintf(text, sizeof text, "odd [name]/%s/%s", places[i][2], soname);
        install(BUILD_DIR "/tests/doubles/libnvidia-ml.so.1", text);
        EXPECT_OK(path_make_folders((char[]){"odd [name]/bin/"}));
        snprintf(text, sizeof text, "/nowhere:%s/odd [name]%s", here, places[i][1]);
        setenv(places[i][0], text, 1);
        EXPECT_OK(nvidia_load(&again));
        cr_expect(function && strstr(again.path, places[i][2]), "%s", again.path);
    }
    nvidia_library old = {"libnvidia-ml.so.1", "",
                          (const nvidia_symbol[]){{"nvmlNext", here}, {0}}};
    EXPECT_ERROR(nvidia_load(&old), AUTOTUNE_ERROR_DEVICE, "is too old: it lacks nvmlNext");
}

static int do_nothing(void *user, const autotune_config *config) {
    (void)user;
    (void)config;
    return 0;
}

typedef struct hog {
    device gpu;
    void *weights;
    size_t size;
} hog;

static int overwrite(void *user) {
    hog *self = user;
    return (int)self->gpu.kind->fill(&self->gpu, self->weights, 0x3F, self->size);
}

static void list_hog(void *user, autotune_buffers *list) {
    hog *self = user;
    autotune_buffers_add(list, "weights", self->weights, self->size / 4, AUTOTUNE_F32,
                         AUTOTUNE_STATE);
}

Test(double_faults, a_trainer_that_fills_the_gpu_can_still_be_tuned) {
    hog subject = {.size = 1 << 20};
    void *filler = NULL;
    plant("little-memory");
    EXPECT_OK(device_open(&subject.gpu, "cuda", NULL));
    EXPECT_OK(subject.gpu.kind->allocate(&subject.gpu, subject.size, &subject.weights));
    EXPECT_OK(subject.gpu.kind->allocate(&subject.gpu, 39 << 20, &filler));
    void *more = NULL;
    cr_assert_eq(subject.gpu.kind->allocate(&subject.gpu, 1, &more), AUTOTUNE_ERROR_MEMORY);
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "a", "0,1");
    autotune_workload work = {sizeof work, "hog", space, &subject, do_nothing, overwrite, list_hog};
    EXPECT_OK(autotune_search(&work, NULL, NULL));
    cr_expect_eq(json_array_size(stored_trials(json_array_get(stored_entries(), 0))), 2);
    autotune_space_free(space);
    subject.gpu.kind->release(&subject.gpu, subject.weights);
    subject.gpu.kind->release(&subject.gpu, filler);
    device_close(&subject.gpu);
}

Test(double_faults, the_runtime_api_example_searches_all_five_families_and_learns) {
    static const char line[] = "tests/cuda_trainer_on_doubles 33 100";
    setenv("AUTOTUNE_BUDGET", "800", 1);
    outcome first = run(line, 0);
    json_t *trials = stored_trials(json_array_get(stored_entries(), 0));
    cr_expect_eq(json_array_size(trials), 24);
    for (size_t i = 0; i < json_array_size(trials); i++)
        cr_expect(strstr("ok dropped winner", json_text_at(json_array_get(trials, i), "status")));
    EXPECT_CONTAINS(first.out, "\"timer\": \"cupti\"");
    EXPECT_CONTAINS(first.out, "\"launch\": \"graph\", \"optimizer\": \"fused\"");
    outcome second = run(line, 0);
    EXPECT_CONTAINS(second.out, "\"source\": \"cache\"");
    cr_expect_str_eq(first.err, second.err);
    cr_expect_lt(strtod(strrchr(first.err, ' '), NULL),
                 0.8 * strtod(strstr(first.err, "loss") + 4, NULL));
}

Test(double_faults, a_sticky_error_in_a_trial_costs_one_restart) {
    static const char line[] = "tests/cuda_trainer_on_doubles 33 2";
    plant("graphs-crash");
    setenv("AUTOTUNE_BUDGET", "800", 1);
    setenv("AUTOTUNE_PIN", "matmul=simple,optimizer=fused,layout=by-sample", 1);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* the example gives up without freeing */
    EXPECT_CONTAINS(run(line, 1).err, "only a new process can use the GPU again");
    EXPECT_CONTAINS(run(line, 0).out, "\"launch\": \"stream\"");
    unlink(CACHE_FILE);
    run("bin/autotune run -- " BUILD_DIR "/tests/cuda_trainer_on_doubles 33 2", 0);
    const json_t *trial =
        trial_with(stored_trials(json_array_get(stored_entries(), 0)), "launch", "graph");
    cr_expect_str_eq(json_text_at(trial, "status"), "crashed");
    EXPECT_CONTAINS(json_text_at(trial, "reason"), "700");
}

static json_t *tune_small_mlp(autotune_trainer *trainer, const char *pins) {
    autotune_batch sample = tangle_batch(TANGLE_BATCH, 1);
    EXPECT_OK(trainer_tune(trainer, &sample,
                           &(autotune_options){sizeof(autotune_options), 800, .pin = pins}));
    return json_array_get(stored_entries(), 0);
}

/* In bf16 a wide layer's cast weights outweigh all that its activations save. */
Test(double_faults, a_candidate_that_runs_out_of_memory_loses_alone_and_gives_it_back) {
    size_t before = 0;
    size_t after = 0;
    void *filler = NULL;
    plant("little-memory");
    autotune_model *model = autotune_model_new("wide");
    autotune_tensor x = autotune_model_input(model, 1, (size_t[]){4000});
    autotune_model_cross_entropy(model, autotune_model_dense(model, "fc", x, 8));
    autotune_trainer *trainer = trainer_on("cuda", model, NULL, (recipe){FP32});
    device *gpu = &trainer->engine.device;
    EXPECT_OK(gpu->kind->memory_in_use(gpu, &before));
    EXPECT_OK(engine_allocate(&trainer->engine, (40 << 20) - before - 100000, &filler));
    autotune_batch sample = {sizeof sample, TANGLE_BATCH,
                             tangle_batch((size_t)TANGLE_BATCH * 4000, 1).inputs,
                             (int32_t[TANGLE_BATCH]){1}};
    autotune_options options = {sizeof options, 800,
                                .pin = "compile=eager,optimizer=per-tensor,precision!=tf32"};
    EXPECT_OK(trainer_tune(trainer, &sample, &options));
    const json_t *trial =
        trial_with(stored_trials(json_array_get(stored_entries(), 0)), "precision", "bf16");
    cr_expect_str_eq(json_text_at(trial, "status"), "failed");
    EXPECT_CONTAINS(json_text_at(trial, "reason"), "out of memory");
    engine_release(&trainer->engine, filler);
    EXPECT_OK(gpu->kind->memory_in_use(gpu, &after));
    cr_expect_eq(after, before);
    autotune_trainer_free(trainer);
}

Test(double_faults, if_cupti_stops_working_the_search_goes_on_with_events) {
    plant("cupti-fading");
    autotune_trainer *trainer = trainer_on("cuda", small_mlp(), NULL, (recipe){FP32});
    json_t *entry = tune_small_mlp(trainer, "precision=fp32,optimizer=fused,compile!=max-autotune");
    cr_expect_str_eq(json_text_at(entry, "timer"), "events");
    cr_expect_str_eq(json_text_at(json_object_get(entry, "config"), "compile"), "reduce-overhead");
    cr_expect_eq(json_array_size(stored_entries()), 1);
    autotune_trainer_free(trainer);
}
