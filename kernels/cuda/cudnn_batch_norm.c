/* cudnn_batch_norm.c - the graphs of a batch norm in training, and of its gradient. */
#include "kernels/cuda/cudnn_builder.h"

/* cuDNN's kernels take channels last, eight at a time; any other layout it would copy twice. It
 * fuses a ReLU's gradient only from a mask of bits, which we do not keep. */
bool batch_norm_suits_cudnn(const kernel_problem *p) {
    bool fusable = p->op == KERNEL_BATCH_NORM &&
                   (p->flags == WITH_RELU || p->flags == (WITH_ADDEND | WITH_RELU));
    return (p->flags == 0 || fusable) && p->image.x.block == p->columns && p->columns % 8 == 0 &&
           p->rows > 1;
}

static cudnn_shape images_of(const kernel_problem *p, autotune_type type) {
    return shape_of_images(cudnn_type(type), p->image.samples, p->image.x, true);
}

/* The `index`th run of one number for each channel in an operand. */
static descriptor by_channel(cudnn_builder *self, const kernel_problem *p, int operand,
                             size_t index) {
    cudnn_shape shape =
        shape_of_images(CUDNN_DATA_FLOAT, 1, (image_shape){p->image.x.channels, 1, 1}, true);
    return builder_operand(self, shape, operand, index * p->columns * sizeof(float)).handle;
}

static cudnn_tensor stored(cudnn_builder *self, const kernel_problem *p, int operand) {
    return builder_operand(self, images_of(p, p->type), operand, 0);
}

static void forward(cudnn_builder *self, const kernel_problem *p) {
    cudnn_shape wide = images_of(p, AUTOTUNE_F32);
    cudnn_tensor x = stored(self, p, NORM_X);
    cudnn_tensor result = stored(self, p, NORM_Y);
    cudnn_tensor y = p->flags ? builder_virtual(self, wide) : result;
    descriptor norm = DESCRIBE(
        self, OPERATION_NORM_FORWARD,
        VALUE_OF(OPERATION_NORM_FWD_MODE, NORM_MODE, cudnnBackendNormMode_t, CUDNN_BATCH_NORM),
        VALUE_OF(OPERATION_NORM_FWD_PHASE, NORM_FWD_PHASE, cudnnBackendNormFwdPhase_t,
                 CUDNN_NORM_FWD_TRAINING),
        LINK_TO(OPERATION_NORM_FWD_XDESC, x.handle), LINK_TO(OPERATION_NORM_FWD_YDESC, y.handle),
        LINK_TO(OPERATION_NORM_FWD_SCALE_DESC, by_channel(self, p, NORM_SCALE, 0)),
        LINK_TO(OPERATION_NORM_FWD_BIAS_DESC, by_channel(self, p, NORM_SHIFT, 0)),
        LINK_TO(OPERATION_NORM_FWD_MEAN_DESC, by_channel(self, p, NORM_SAVED, 0)),
        LINK_TO(OPERATION_NORM_FWD_INV_VARIANCE_DESC, by_channel(self, p, NORM_SAVED, 1)),
        LINK_TO(OPERATION_NORM_FWD_EPSILON_DESC, builder_number(self, p->layer.epsilon).handle),
        LINK_TO(OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC, builder_number(self, p->layer.rate).handle),
        LINK_TO(OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC,
                by_channel(self, p, NORM_RUNNING_MEAN, 0)),
        LINK_TO(OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC,
                by_channel(self, p, NORM_RUNNING_MEAN, 0)),
        LINK_TO(OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC,
                by_channel(self, p, NORM_RUNNING_VARIANCE, 0)),
        LINK_TO(OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC,
                by_channel(self, p, NORM_RUNNING_VARIANCE, 0)));
    builder_add(self, norm);
    if (p->flags & WITH_ADDEND) {
        cudnn_tensor addend = stored(self, p, NORM_ADDEND);
        y = builder_pointwise(self, CUDNN_POINTWISE_ADD, builder_virtual(self, wide), y, addend);
    }
    if (p->flags & WITH_RELU)
        builder_pointwise(self, CUDNN_POINTWISE_RELU_FWD, result, y, (cudnn_tensor){0});
}

static void backward(cudnn_builder *self, const kernel_problem *p) {
    builder_add(
        self,
        DESCRIBE(
            self, OPERATION_NORM_BACKWARD,
            VALUE_OF(OPERATION_NORM_BWD_MODE, NORM_MODE, cudnnBackendNormMode_t, CUDNN_BATCH_NORM),
            LINK_TO(OPERATION_NORM_BWD_DXDESC, stored(self, p, NORM_DX).handle),
            LINK_TO(OPERATION_NORM_BWD_DYDESC, stored(self, p, NORM_DY).handle),
            LINK_TO(OPERATION_NORM_BWD_XDESC, stored(self, p, NORM_BACKWARD_X).handle),
            LINK_TO(OPERATION_NORM_BWD_SCALE_DESC, by_channel(self, p, NORM_BACKWARD_SCALE, 0)),
            LINK_TO(OPERATION_NORM_BWD_MEAN_DESC, by_channel(self, p, NORM_BACKWARD_SAVED, 0)),
            LINK_TO(OPERATION_NORM_BWD_INV_VARIANCE_DESC,
                    by_channel(self, p, NORM_BACKWARD_SAVED, 1)),
            LINK_TO(OPERATION_NORM_BWD_DSCALE_DESC, by_channel(self, p, NORM_DSCALE, 0)),
            LINK_TO(OPERATION_NORM_BWD_DBIAS_DESC, by_channel(self, p, NORM_DSHIFT, 0))));
}

void describe_batch_norm(cudnn_builder *self, const kernel_problem *problem) {
    (problem->op == KERNEL_BATCH_NORM ? forward : backward)(self, problem);
}
