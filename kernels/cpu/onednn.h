/* onednn.h - one matrix product on oneDNN. */
#ifndef KERNELS_CPU_ONEDNN_H
#define KERNELS_CPU_ONEDNN_H

#include <autotune.h>
#include <stdbool.h>

typedef struct onednn_matrix {
    autotune_type type;
    size_t rows, columns;
    size_t row_stride, column_stride; /* in elements */
} onednn_matrix;

typedef struct onednn_request {
    onednn_matrix c, a, b;
    bool bias, relu;
    bool pack_b;       /* reorder b into the layout that oneDNN likes, at each run */
    bool runner_up;    /* take oneDNN's second implementation */
    bool borrows_room; /* for its temporaries, which onednn_lend() gives before each run */
    int threads;
} onednn_request;

typedef struct onednn_product onednn_product;

/* Declines a request that only oneDNN's slow reference code would serve. Close it in any case. */
autotune_status onednn_open(const onednn_request *request, onednn_product **product);
size_t onednn_room(const onednn_product *self); /* in bytes */
autotune_status onednn_lend(onednn_product *self, char *room);
autotune_status onednn_run(onednn_product *self, void *c, void *a, void *b, void *bias);
void onednn_close(onednn_product *self);

void onednn_describe(char *text, size_t size);

#endif
