#include "formats/idx_folder.h"

#include "base/error.h"
#include "formats/idx.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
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
            status = FAIL(AUTOTUNE_ERROR_IO, "data folder %s has no %s-%s-ubyte, gzipped or not%s",
                          folder, training ? "train" : "t10k", files[i].content,
                          *files[1 - i].name ? "" : ", nor CIFAR-10's data_batch_1.bin");
    return status;
}

static autotune_status take_size(const idx_array *images, image_size wanted, image_set *set) {
    const size_t *shape = images->shape;
    set->channels_last = images->rank == 4 && (shape[3] == 1 || shape[3] == 3);
    if (images->rank == 3)
        set->size = (image_size){1, shape[1], shape[2]};
    else if (set->channels_last)
        set->size = (image_size){shape[3], shape[1], shape[2]};
    else if (images->rank == 4 && (shape[1] == 1 || shape[1] == 3))
        set->size = (image_size){shape[1], shape[2], shape[3]};
    else if (images->rank == 4)
        return INVALID("each image is [%zu, %zu, %zu], which has neither 1 channel nor 3", shape[1],
                       shape[2], shape[3]);
    else if (images->item_size == image_values(wanted))
        set->size = wanted;
    else
        return INVALID("each image has %zu values, but the model takes %zu; to be resized, images "
                       "need a height and a width",
                       images->item_size, image_values(wanted));
    return AUTOTUNE_OK;
}

autotune_status idx_read_folder(const char *folder, bool training, image_size wanted,
                                size_t classes, image_set *set) {
    wanted_file files[] = {{.content = "images-idx3"}, {.content = "labels-idx1"}};
    TRY(find_files(folder, training, files));
    if (!*files[0].name)
        return AUTOTUNE_OK;
    idx_array images;
    idx_array labels;
    TRY(idx_read(files[0].path, &images));
    set->pixels = images.data;
    TRY(idx_read(files[1].path, &labels));
    set->labels = labels.data;
    set->count = images.shape[0];
    autotune_status status = take_size(&images, wanted, set);
    if (status != AUTOTUNE_OK)
        return FAIL_WITHIN(status, "%s", files[0].path);
    if (labels.item_size != 1)
        return INVALID("%s: each label has %zu values, not one", files[1].path, labels.item_size);
    if (labels.shape[0] != set->count)
        return INVALID("%s has %zu labels, but %s has %zu images", files[1].path, labels.shape[0],
                       files[0].path, set->count);
    status = image_check_labels(set, 0, classes);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%s", files[1].path);
}
