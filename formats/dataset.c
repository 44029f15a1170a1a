#include "formats/dataset.h"

#include "base/array.h"
#include "base/error.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Browsers and unpackers spell these names in several ways, and some data sets put their own name
 * in front: "t10k-images.idx3-ubyte", "emnist-digits-test-images-idx3-ubyte.gz". Returns the
 * length of the name without ".gz", or 0 if it is not the file wanted. */
static size_t match_name(const char *name, bool training, const char *content) {
    static const char *const splits[] = {"train", "t10k", "test"};
    char plain[NAME_MAX + 1];
    size_t length = strlen(name);
    if (length > 3 && strcasecmp(name + length - 3, ".gz") == 0)
        length -= 3;
    snprintf(plain, sizeof plain, "%.*s", (int)length, name);
    for (char *mark = strpbrk(plain, "._"); mark; mark = strpbrk(mark, "._"))
        *mark = '-';
    for (size_t i = training ? 0 : 1; name[0] != '.' && i < (training ? 1 : 3); i++) {
        char ending[64];
        size_t size = (size_t)snprintf(ending, sizeof ending, "%s-%s-ubyte", splits[i], content);
        if (length >= size && strcasecmp(plain + length - size, ending) == 0)
            return length;
    }
    return 0;
}

typedef struct wanted_file {
    const char *content;
    char name[NAME_MAX + 1]; /* "" until found */
    size_t stem;
    char path[PATH_MAX];
} wanted_file;

static autotune_status consider(wanted_file *file, const char *folder, const char *name,
                                bool training) {
    size_t stem = match_name(name, training, file->content);
    char path[PATH_MAX];
    struct stat found;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!stem || (stat(path, &found) == 0 && S_ISDIR(found.st_mode)))
        return AUTOTUNE_OK;
    if (*file->name && stem != file->stem)
        return INVALID("%s: both %s and %s are here; keep one data set in a folder", folder,
                       file->name, name);
    /* Of one file in two spellings, take the same one whatever order the folder lists them in. */
    if (*file->name && strcmp(name, file->name) > 0)
        return AUTOTUNE_OK;
    snprintf(file->name, sizeof file->name, "%s", name);
    memcpy(file->path, path, sizeof path);
    file->stem = stem;
    return AUTOTUNE_OK;
}

static autotune_status find_files(const char *folder, bool training, wanted_file files[2]) {
    DIR *listing = opendir(folder);
    if (!listing)
        return FAIL(AUTOTUNE_ERROR_IO, "data folder %s: %s", folder, strerror(errno));
    autotune_status status = AUTOTUNE_OK;
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        for (size_t i = 0; i < 2 && status == AUTOTUNE_OK; i++)
            status = consider(&files[i], folder, entry->d_name, training);
    closedir(listing);
    for (size_t i = 0; i < 2 && status == AUTOTUNE_OK; i++)
        if (!*files[i].name && (training || *files[1 - i].name))
            status = FAIL(AUTOTUNE_ERROR_IO, "data folder %s has no %s-%s-ubyte, gzipped or not",
                          folder, training ? "train" : "t10k", files[i].content);
    return status;
}

static autotune_status read_split(labelled_images *split, const char *folder, bool training,
                                  size_t features, size_t classes) {
    wanted_file files[] = {{.content = "images-idx3"}, {.content = "labels-idx1"}};
    TRY(find_files(folder, training, files));
    if (!*files[0].name)
        return AUTOTUNE_OK;
    TRY(idx_read(files[0].path, &split->images));
    TRY(idx_read(files[1].path, &split->labels));
    split->count = split->images.shape[0];
    if (split->images.item_size != features)
        return INVALID("%s: each image has %zu values, but the model takes %zu", files[0].path,
                       split->images.item_size, features);
    if (split->labels.item_size != 1)
        return INVALID("%s: each label has %zu values, not one", files[1].path,
                       split->labels.item_size);
    if (split->labels.shape[0] != split->count)
        return INVALID("%s has %zu labels, but %s has %zu images", files[1].path,
                       split->labels.shape[0], files[0].path, split->count);
    for (size_t i = 0; i < split->count; i++)
        if (split->labels.data[i] >= classes)
            return INVALID("%s: item %zu has label %d, out of range for classes 0 to %zu",
                           files[1].path, i, split->labels.data[i], classes - 1);
    return AUTOTUNE_OK;
}

static void standardise(dataset *self) {
    size_t total = self->train.count * self->train.images.item_size;
    uint64_t sum = 0;
    uint64_t squares = 0;
    for (size_t i = 0; i < total; i++) {
        uint32_t level = self->train.images.data[i];
        sum += level;
        squares += (uint64_t)(level * level);
    }
    double mean = (double)sum / (double)total;
    double deviation = sqrt(fmax((double)squares / (double)total - mean * mean, 1));
    for (size_t level = 0; level < COUNT_OF(self->levels); level++)
        self->levels[level] = (float)(((double)level - mean) / deviation);
}

autotune_status dataset_read(dataset *self, const char *folder, size_t features, size_t classes) {
    *self = (dataset){0};
    TRY(read_split(&self->train, folder, true, features, classes));
    TRY(read_split(&self->test, folder, false, features, classes));
    standardise(self);
    return AUTOTUNE_OK;
}

void dataset_free(dataset *self) {
    free(self->train.images.data);
    free(self->train.labels.data);
    free(self->test.images.data);
    free(self->test.labels.data);
    *self = (dataset){0};
}

void dataset_fetch(const dataset *self, const labelled_images *from, size_t index, float *input,
                   int32_t *label) {
    const uint8_t *pixels = from->images.data + index * from->images.item_size;
    for (size_t i = 0; i < from->images.item_size; i++)
        input[i] = self->levels[pixels[i]];
    *label = from->labels.data[index];
}
