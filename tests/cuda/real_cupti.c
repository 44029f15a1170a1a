/* NVIDIA's own CUPTI walks a buffer, with no driver, and we make a step of what it finds. */
#include "profiler/cuda/records.h"
#include "profiler/cuda/tracer.h"
#include "tests/support/cuda/gpu_box.h"

#include <cupti.h>
#include <string.h>

TestSuite(real_cupti, ON_GPU);

static _Alignas(8) uint8_t buffer[1 << 15];
static size_t used;

static void put(const void *record, size_t size) {
    memcpy(buffer + used, record, size);
    used += size;
}

static void put_kernel(const char *name, uint64_t start, uint64_t end, uint32_t gpu) {
    put(&(kernel_record){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                         .start = start,
                         .end = end,
                         .deviceId = gpu,
                         .name = name},
        sizeof(kernel_record));
}

static void put_marker(uint32_t value, uint64_t start) {
    put(&(fill_record){CUPTI_ACTIVITY_KIND_MEMSET, value * 0x01010101, MARKER_BYTES, start,
                       start + 1, .deviceId = 3},
        sizeof(fill_record));
}

static json_t *step_in_buffer(void) {
    activity_list records = {0};
    EXPECT_OK(tracer_parse(buffer, used, &records));
    json_t *profile =
        activities_isolate_step(&records, 254) ? activities_profile(&records) : json_null();
    activities_clear(&records);
    return keep_json(profile);
}

Test(real_cupti, overlapping_streams_stragglers_and_other_gpus) {
    put_kernel("late", 9000, 9500, 3);
    put_marker(255, 8000);
    put_kernel("_Z4axpyIfEvPT_", 6000, 7000, 3);
    put_kernel("long", 2000, 5000, 3);
    put_kernel("beside", 3000, 4000, 3);
    put_kernel("beside", 4500, 5500, 3);
    put_kernel("another GPU's", 0, 0, 0);
    put_kernel("straggler", 10, 20, 3);
    cr_expect(json_is_null(step_in_buffer()), "its first marker has not come");
    put_marker(254, 1000);
    json_t *step = step_in_buffer();
    cr_expect_float_eq(json_number_at(step, "span_ms"), 0.005, 1e-12);
    cr_expect_float_eq(json_number_at(step, "busy_ms"), 0.0045, 1e-12);
    cr_expect_eq(json_number_at(step, "launches"), 4);
    cr_expect_str_eq(keep_memory(json_dumps(json_object_get(step, "kernels"), JSON_STYLE)),
                     "[{\"name\": \"long\", \"launches\": 1, \"ms\": 0.003}, "
                     "{\"name\": \"beside\", \"launches\": 2, \"ms\": 0.002}, "
                     "{\"name\": \"void axpy<float>(float*)\", \"launches\": 1, \"ms\": 0.001}]");
    put(&(kernel_record){.kind = CUPTI_ACTIVITY_KIND_INVALID}, sizeof(kernel_record));
    cr_expect(json_is_null(step_in_buffer()), "a record could not be read");
}

Test(real_cupti, a_long_table_keeps_its_total) {
    static char names[100][8];
    put_marker(254, 1);
    put_marker(255, 1000000);
    for (uint64_t i = 0; i < 100; i++) {
        snprintf(names[i], sizeof names[i], "k%d", (int)i);
        put_kernel(names[i], 1000 * i + 10, 1000 * i + 20 + i, 3);
    }
    json_t *table = json_object_get(step_in_buffer(), "kernels");
    cr_expect_str_eq(json_text_at(json_array_get(table, 0), "name"), "k99");
    cr_expect_str_eq(json_text_at(json_array_get(table, 39), "name"), "(the rest)");
    cr_expect_eq(json_number_at(json_array_get(table, 39), "launches"), 61);
}
