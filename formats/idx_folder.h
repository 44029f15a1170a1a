/* idx_folder.h - a folder of IDX images and labels, as MNIST and its relatives lay theirs out. */
#ifndef FORMATS_IDX_FOLDER_H
#define FORMATS_IDX_FOLDER_H

#include "formats/images.h"

/* The test split may be missing, and then stays empty. Images that were saved flat must be of the
 * `wanted` size. Free the set in any case. */
autotune_status idx_read_folder(const char *folder, bool training, image_size wanted,
                                size_t classes, image_set *set);

#endif
