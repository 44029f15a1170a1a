#include "formats/images.h"

#include "base/array.h"
#include "base/error.h"

#include <math.h>
#include <string.h>

autotune_status image_check_labels(const image_set *set, size_t first, size_t classes) {
    for (size_t i = first; i < set->count; i++)
        if (set->labels[i] >= classes)
            return INVALID("item %zu has label %d, out of range for classes 0 to %zu", i - first,
                           set->labels[i], classes - 1);
    return AUTOTUNE_OK;
}

/* The old pixels under a new one, along one axis: a triangle, which widens to shrink an image. */
typedef struct footprint {
    size_t first, end;
    double centre, slope;
} footprint;

static footprint footprint_of(size_t place, size_t old_size, size_t new_size) {
    double scale = (double)old_size / (double)new_size;
    double reach = scale > 1 ? scale : 1;
    double centre = ((double)place + 0.5) * scale - 0.5;
    return (footprint){centre < reach ? 0 : (size_t)(centre - reach) + 1,
                       size_min((size_t)(centre + reach) + 1, old_size), centre, 1 / reach};
}

static double weight_at(const footprint *under, size_t place) {
    return 1 - fabs((double)place - under->centre) * under->slope;
}

typedef struct plane {
    const uint8_t *pixels;
    size_t height, width, stride;
    const float *levels;
} plane;

static float blend(const plane *from, const footprint *rows, const footprint *columns) {
    double sum = 0;
    double total = 0;
    for (size_t y = rows->first; y < rows->end; y++) {
        for (size_t x = columns->first; x < columns->end; x++) {
            double weight = weight_at(rows, y) * weight_at(columns, x);
            sum += weight * from->levels[from->pixels[(y * from->width + x) * from->stride]];
            total += weight;
        }
    }
    return (float)(sum / total);
}

static void add_plane(const plane *from, float share, image_size size, float *to) {
    if (from->height == size.height && from->width == size.width) {
        for (size_t i = 0; i < size.height * size.width; i++)
            to[i] += share * from->levels[from->pixels[i * from->stride]];
        return;
    }
    for (size_t y = 0; y < size.height; y++) {
        footprint rows = footprint_of(y, from->height, size.height);
        for (size_t x = 0; x < size.width; x++) {
            footprint columns = footprint_of(x, from->width, size.width);
            *to++ += share * blend(from, &rows, &columns);
        }
    }
}

void image_fetch(const image_set *set, size_t index, const float levels[256], image_size size,
                 float *values) {
    static const float luma[] = {0.299F, 0.587F, 0.114F}; /* ITU-R BT.601 */
    const image_size own = set->size;
    size_t area = size.height * size.width;
    bool to_grey = own.channels > size.channels;
    memset(values, 0, image_values(size) * sizeof *values);
    for (size_t c = 0; c < size_min(own.channels, COUNT_OF(luma)); c++) {
        size_t start = set->channels_last ? c : c * own.height * own.width;
        plane from = {set->pixels + index * image_values(own) + start, own.height, own.width,
                      set->channels_last ? own.channels : 1, levels};
        add_plane(&from, to_grey ? luma[c] : 1, size, to_grey ? values : values + c * area);
    }
    for (size_t c = own.channels; c < size.channels; c++)
        memcpy(values + c * area, values, area * sizeof *values);
}
