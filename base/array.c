#include "base/array.h"

#include <stdlib.h>
#include <string.h>

void *array_push(void *items, size_t *count, size_t item_size) {
    char *array = NULL;
    memcpy(&array, items, sizeof array);
    if ((*count & (*count - 1)) == 0) { /* full at each power of two */
        array = reallocarray(array, *count ? 2 * *count : 1, item_size);
        if (!array)
            return NULL;
        memcpy(items, &array, sizeof array);
    }
    return memset(array + (*count)++ * item_size, 0, item_size);
}
