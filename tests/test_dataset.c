/* Reading IDX data sets, whole and damaged. */
#include "base/array.h"
#include "formats/dataset.h"
#include "tests/support/images.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define IMAGES "train-images-idx3-ubyte"
#define LABELS "train-labels-idx1-ubyte"

TestSuite(dataset, SANDBOXED);

static const sample_shape grey = {.image = {1, 28, 28}, .classes = 10};

static autotune_status try_reading(void) {
    dataset data;
    autotune_status status = dataset_read(&data, ".", grey);
    dataset_free(&data);
    return status;
}

Test(dataset, names_may_be_spelled_in_several_ways_and_gzipped_or_not) {
    write_images("train-images.idx3-ubyte", 2000);
    write_images(IMAGES ".gz", 2000);
    write_labels("._" LABELS, 1);
    write_labels("Train_Labels_idx1_ubyte.gz", 2000);
    write_images("emnist-test-images-idx3-ubyte.gz", 7);
    write_labels("t10k-labels-idx1-ubyte", 7);
    dataset data;
    EXPECT_OK(dataset_read(&data, ".", grey));
    cr_expect(data.train.count == 2000 && data.test.count == 7);
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < data.train.count; i++) {
        float input[IMAGE_PIXELS];
        int32_t label = 0;
        dataset_fetch(&data, &data.train, i, input, &label);
        if ((size_t)label != i % 10 || input[(size_t)label * 78] < data.levels[128])
            cr_assert_fail("item %zu", i);
        for (size_t j = 0; j < IMAGE_PIXELS; j++) {
            sum += input[j];
            squares += input[j] * input[j];
        }
    }
    cr_expect_float_eq(sum / 2000 / IMAGE_PIXELS, 0, 1e-5);
    cr_expect_float_eq(squares / 2000 / IMAGE_PIXELS, 1, 1e-5);
    dataset_free(&data);
}

Test(dataset, a_file_cut_anywhere_is_called_truncated) {
    const char *const names[] = {LABELS, LABELS ".gz"};
    write_images(IMAGES, 30);
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        size_t size = 0;
        write_labels(names[n], 30);
        EXPECT_OK(try_reading());
        const char *whole = read_file(names[n], &size);
        for (size_t kept = 0; kept < size; kept++) {
            write_file(names[n], whole, kept);
            EXPECT_INVALID(try_reading(), names[n]);
            EXPECT_CONTAINS(autotune_last_error(), "truncated");
        }
        unlink(names[n]);
    }
}

static void expect_patch_refused(const char *name, size_t offset, char byte, const char *words) {
    size_t size = 0;
    char *data = read_file(name, &size);
    char original = data[offset];
    data[offset] = byte;
    write_file(name, data, size);
    EXPECT_INVALID(try_reading(), words);
    data[offset] = original;
    write_file(name, data, size);
}

Test(dataset, damage_is_named_with_its_file_and_place) {
    write_images(IMAGES, 30);
    write_labels(LABELS, 30);
    expect_patch_refused(LABELS, LABELS_HEADER + 17, 10,
                         LABELS ": item 17 has label 10, out of range");
    expect_patch_refused(IMAGES, 0, '<', IMAGES ": not an IDX file");
    expect_patch_refused(IMAGES, 2, 0x0D, "IDX type 0x0d");
    expect_patch_refused(IMAGES, 4, 0x04, "truncated: it ends in item 30 of 67108894");
    expect_patch_refused(IMAGES, 4, 0x7F, "1670473866208 bytes of data; the limit is 64 GiB");
    expect_patch_refused(IMAGES, 7, 0, "dimension 0 a size of 0");
    expect_patch_refused(IMAGES, 7, 29, "more data than the 29 items");
    write_labels(LABELS, 29);
    EXPECT_INVALID(try_reading(), "has 29 labels, but ./" IMAGES " has 30 images");

    size_t size = 0;
    unlink(LABELS);
    write_labels(LABELS ".gz", 30);
    const char *zipped = read_file(LABELS ".gz", &size);
    expect_patch_refused(LABELS ".gz", size - 6, (char)~zipped[size - 6],
                         "its gzip data is damaged");
}

Test(dataset, missing_and_ambiguous_files_are_named) {
    dataset data;
    EXPECT_ERROR(dataset_read(&data, "nowhere", grey), AUTOTUNE_ERROR_IO, "nowhere: No such file");
    EXPECT_ERROR(try_reading(), AUTOTUNE_ERROR_IO, "has no " IMAGES);
    write_images(IMAGES, 3);
    write_labels(LABELS, 3);
    write_images("t10k-images-idx3-ubyte", 3);
    EXPECT_ERROR(try_reading(), AUTOTUNE_ERROR_IO, "has no t10k-labels-idx1-ubyte");
    write_images("other-" IMAGES, 3);
    EXPECT_INVALID(try_reading(), "keep one data set in a folder");
}
