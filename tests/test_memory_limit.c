/* The memory limit, on a toy whose knob `a` holds that many times 32 MiB. */
#include "base/text.h"
#include "device/device.h"
#include "tests/support/toy.h"

#include <string.h>
#include <sys/mman.h>

TestSuite(memory_limit, SANDBOXED);

static const size_t unit = 32 << 20;

/* Mapped, since an allocator may keep what is freed. */
static int hold(toy *self) {
    static void *held;
    static size_t size;
    if (size == (size_t)self->a * unit)
        return 0;
    if (size)
        munmap(held, size);
    size = (size_t)self->a * unit;
    if (size)
        held = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                    -1, 0);
    return held == MAP_FAILED;
}

static toy *start_hog(const char *values, double units) {
    device host;
    size_t in_use = 0;
    EXPECT_OK(device_open(&host, "cpu", NULL));
    EXPECT_OK(host.kind->memory_in_use(&host, &in_use));
    device_close(&host);
    toy *t = toy_start(values);
    t->on_apply = hold;
    t->options.memory_limit_bytes = in_use + (size_t)(units * (double)unit);
    return t;
}

Test(memory_limit, what_is_over_it_is_rejected_and_each_trial_has_its_peak) {
    for (int skip_check = 0; skip_check < 2; skip_check++) {
        toy *t = start_hog("0,4,1", 2.9);
        t->options.skip_check = skip_check;
        json_t *result = toy_search(t);
        json_t *trials = stored_trials(result);
        const json_t *hog = trial_with(trials, "a", "4");
        cr_expect_eq(t->a, 1);
        cr_expect_str_eq(json_text_at(hog, "status"), "too-large");
        EXPECT_CONTAINS(json_text_at(hog, "reason"), "is over the memory limit");
        double least = json_number_at(trial_with(trials, "a", "0"), "peak_bytes");
        cr_expect_float_eq((json_number_at(hog, "peak_bytes") - least) / (double)unit, 4, 0.5);
        cr_expect_float_eq((json_number_at(result, "peak_bytes") - least) / (double)unit, 1, 0.5);
    }
}

Test(memory_limit, it_is_part_of_the_key) {
    toy *t = toy_start("0,1");
    toy_search(t);
    setenv("AUTOTUNE_MEMORY_LIMIT", "1.5T", 1);
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "search");
    t->options.memory_limit_bytes = (uint64_t)3 << 39;
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "cache");
}

Test(memory_limit, a_baseline_over_it_gives_way_even_to_something_slower) {
    toy *t = start_hog("5,0,1,4", 2.9);
    json_t *result = toy_search(t);
    cr_expect_eq(t->a, 1);
    cr_expect_float_eq(json_number_at(result, "speedup"), 5.0 / 9, 1e-3);
}

Test(memory_limit, if_nothing_fits_that_is_an_error) {
    toy *t = start_hog("2,1", 0.5);
    EXPECT_ERROR(toy_try(t, NULL), AUTOTUNE_ERROR_MEMORY, "no configuration fits the memory limit");
    cr_expect_eq(t->a, 2);
    cr_expect_eq(json_array_size(stored_entries()), 0);
}

Test(memory_limit, sizes_are_read_with_their_units) {
    uint64_t bytes = 0;
    cr_expect(text_to_bytes("4096", &bytes) && bytes == 4096);
    cr_expect(text_to_bytes("1.5 GiB", &bytes) && bytes == (uint64_t)3 << 29);
    cr_expect(text_to_bytes("2mb", &bytes) && bytes == 2 << 20);
    const char *const wrong[] = {"", "0", "-1", "G", "1X", "1GG", "1e3", "99999999999T"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        cr_expect_not(text_to_bytes(wrong[i], &bytes), "%s", wrong[i]);
}
