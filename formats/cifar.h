/* cifar.h - CIFAR-10's binary files: records of a label and a 32x32 image, plane after plane. */
#ifndef FORMATS_CIFAR_H
#define FORMATS_CIFAR_H

#include "formats/images.h"

/* Adds a file's records to a set. Free the set in any case. */
autotune_status cifar_read(const char *path, size_t classes, image_set *set);

/* Of the folder that the archive unpacks to, or the one above. If neither has the files, the sets
 * stay empty. */
autotune_status cifar_read_folder(const char *folder, size_t classes, image_set *train,
                                  image_set *test);

#endif
