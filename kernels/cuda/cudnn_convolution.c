/* cudnn_convolution.c - the graphs of a convolution and its two gradients.
 *
 * Filters are described as they are stored, channels last, whatever the images' layout: an engine
 * that needs them otherwise turns them in its workspace. */
#include "kernels/cuda/cudnn_builder.h"

#include "base/element.h"

static bool is_plain(const image_shape *image) {
    return image->block == 1 || image->block == image->channels;
}

bool convolution_suits_cudnn(const kernel_problem *problem) {
    return is_plain(&problem->image.x) && is_plain(&problem->image.y);
}

/* cuDNN's precompiled engines give no fp32 result of 16-bit inputs, and add no fp32 bias to one. */
size_t convolution_scratch_size(const kernel_problem *p) {
    if (p->op == KERNEL_CONVOLUTION_FILTER && p->type != p->out_type)
        return p->columns * p->depth * element_size(p->type);
    return p->op == KERNEL_CONVOLUTION && p->flags & WITH_BIAS
               ? p->rows * p->columns * element_size(p->type)
               : 0;
}

/* One pixel, or one channel, is in both layouts at once. It is given the other's, since cuDNN has
 * most engines for tensors that agree. */
static bool has_channels_last(const image_shape *image, const image_shape *other) {
    const image_shape *telling = image_pixels(image) == 1 || image->channels == 1 ? other : image;
    return telling->block == telling->channels;
}

static cudnn_shape shape_of_y(const kernel_problem *p) {
    const image_geometry *g = &p->image;
    return shape_of_images(cudnn_type(p->type), g->samples, g->y, has_channels_last(&g->y, &g->x));
}

static descriptor describe_window(cudnn_builder *self, const image_geometry *g) {
    const int64_t ones[] = {1, 1};
    const int64_t strides[] = {g->stride, g->stride};
    const int64_t padding[] = {g->padding, g->padding};
    return DESCRIBE(self, CONVOLUTION, IN_FP32(CONVOLUTION_COMP_TYPE),
                    VALUE_OF(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, cudnnConvolutionMode_t,
                             CUDNN_CROSS_CORRELATION),
                    VALUE_OF(CONVOLUTION_SPATIAL_DIMS, INT64, int64_t, 2),
                    ARRAY_OF(CONVOLUTION_DILATIONS, INT64, 2, ones),
                    ARRAY_OF(CONVOLUTION_FILTER_STRIDES, INT64, 2, strides),
                    ARRAY_OF(CONVOLUTION_PRE_PADDINGS, INT64, 2, padding),
                    ARRAY_OF(CONVOLUTION_POST_PADDINGS, INT64, 2, padding));
}

/* The three operations differ only in their attributes' names. */
#define CONVOLVE(type, prefix, x_name, w_name, y_name)                                             \
    builder_add(self, DESCRIBE(self, OPERATION_CONVOLUTION_##type,                                 \
                               VALUE_OF(OPERATION_CONVOLUTION_##prefix##_ALPHA, FLOAT, float, 1),  \
                               VALUE_OF(OPERATION_CONVOLUTION_##prefix##_BETA, FLOAT, float, 0),   \
                               LINK_TO(OPERATION_CONVOLUTION_##prefix##_CONV_DESC, window),        \
                               LINK_TO(OPERATION_CONVOLUTION_##prefix##_##x_name, x.handle),       \
                               LINK_TO(OPERATION_CONVOLUTION_##prefix##_##w_name, w.handle),       \
                               LINK_TO(OPERATION_CONVOLUTION_##prefix##_##y_name, y.handle)))

void describe_convolution(cudnn_builder *self, const kernel_problem *problem) {
    const image_geometry *g = &problem->image;
    const int result = convolution_scratch_size(problem) ? IN_SCRATCH : 0;
    /* The operands that are x, the filter and y, or their gradients. */
    const int roles[][3] = {{1, 2, result}, {result, 2, 1}, {2, result, 1}};
    const int *role = roles[problem->op - KERNEL_CONVOLUTION];
    cudnnDataType_t type = cudnn_type(problem->type);
    bool last = has_channels_last(&g->x, &g->y);
    image_shape filter = {g->x.channels, g->window_height, g->window_width, g->x.channels};
    cudnn_shape filters = shape_of_images(
        type, g->y.channels, filter, last || (image_pixels(&filter) > 1 && filter.channels > 1));

    cudnn_tensor x =
        builder_operand(self, shape_of_images(type, g->samples, g->x, last), role[0], 0);
    cudnn_tensor w = builder_operand(self, filters, role[1], 0);
    cudnn_tensor y = builder_operand(self, shape_of_y(problem), role[2], 0);
    descriptor window = describe_window(self, g);
    if (problem->op == KERNEL_CONVOLUTION)
        CONVOLVE(FORWARD, FORWARD, X, W, Y);
    else if (problem->op == KERNEL_CONVOLUTION_DATA)
        CONVOLVE(BACKWARD_DATA, BWD_DATA, DX, W, DY);
    else
        CONVOLVE(BACKWARD_FILTER, BWD_FILTER, X, DW, DY);
}
