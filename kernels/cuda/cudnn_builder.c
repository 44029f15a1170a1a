#include "kernels/cuda/cudnn_builder.h"

#include "base/array.h"

#include <stdlib.h>

enum { ALIGNMENT = 16 }; /* all that any engine asks for */

static autotune_status fill(descriptor self, const cudnn_attribute *attributes, size_t count) {
    for (const cudnn_attribute *each = attributes; each < attributes + count; each++)
        if (each->values)
            TRY(CUDNN(cudnnBackendSetAttribute, self, each->name, each->type, each->count,
                      each->values));
    return CUDNN(cudnnBackendFinalize, self);
}

autotune_status descriptor_make(descriptor *made, cudnnBackendDescriptorType_t type,
                                const cudnn_attribute *attributes, size_t count) {
    *made = NULL;
    TRY(CUDNN(cudnnBackendCreateDescriptor, type, made));
    autotune_status status = fill(*made, attributes, count);
    if (status != AUTOTUNE_OK) {
        descriptor_free(*made);
        *made = NULL;
    }
    return status;
}

descriptor builder_describe(cudnn_builder *self, cudnnBackendDescriptorType_t type,
                            const cudnn_attribute *attributes, size_t count) {
    if (self->error.status != AUTOTUNE_OK)
        return NULL;
    descriptor *slot =
        (descriptor *)array_push((void *)&self->owned, &self->owned_count, sizeof(descriptor));
    error_keep(&self->error, slot ? descriptor_make(slot, type, attributes, count)
                                  : OUT_OF_MEMORY("a graph for cuDNN"));
    return slot ? *slot : NULL;
}

void builder_add(cudnn_builder *self, descriptor operation) {
    if (self->operation_count == MOST_OPERATIONS)
        error_keep(&self->error, INVALID("a graph of over %d operations", MOST_OPERATIONS));
    else
        self->operations[self->operation_count++] = operation;
}

void builder_free(cudnn_builder *self) {
    while (self->owned_count)
        descriptor_free(self->owned[--self->owned_count]);
    free((void *)self->owned);
}

cudnnDataType_t cudnn_type(autotune_type type) {
    if (type == AUTOTUNE_F32)
        return CUDNN_DATA_FLOAT;
    return type == AUTOTUNE_BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

cudnn_shape shape_of_images(cudnnDataType_t type, size_t samples, image_shape image,
                            bool channels_last) {
    int64_t pixels = (int64_t)image_pixels(&image);
    int64_t pixel = channels_last ? image.channels : 1;
    return (cudnn_shape){
        type,
        {(int64_t)samples, image.channels, image.height, image.width},
        {pixels * image.channels, channels_last ? 1 : pixels, pixel * image.width, pixel}};
}

/* A NULL binding makes it virtual. */
static cudnn_tensor add_tensor(cudnn_builder *self, cudnn_shape shape,
                               const cudnn_binding *binding) {
    size_t id = MOST_BINDINGS + 1 + self->owned_count;
    if (binding && self->binding_count == MOST_BINDINGS) {
        error_keep(&self->error, INVALID("a graph of over %d stored tensors", MOST_BINDINGS));
    } else if (binding) {
        self->bindings[self->binding_count++] = *binding;
        id = self->binding_count;
    }
    bool by_value = binding && binding->operand == BY_VALUE;
    descriptor handle =
        DESCRIBE(self, TENSOR, ARRAY_OF(TENSOR_DATA_TYPE, DATA_TYPE, 1, &shape.type),
                 ARRAY_OF(TENSOR_DIMENSIONS, INT64, 4, shape.sizes),
                 ARRAY_OF(TENSOR_STRIDES, INT64, 4, shape.strides),
                 VALUE_OF(TENSOR_UNIQUE_ID, INT64, int64_t, (int64_t)id),
                 VALUE_OF(TENSOR_BYTE_ALIGNMENT, INT64, int64_t, ALIGNMENT),
                 VALUE_OF(TENSOR_IS_VIRTUAL, BOOLEAN, bool, !binding),
                 VALUE_OF(TENSOR_IS_BY_VALUE, BOOLEAN, bool, by_value));
    return (cudnn_tensor){handle, shape};
}

cudnn_tensor builder_operand(cudnn_builder *self, cudnn_shape shape, int operand, size_t offset) {
    return add_tensor(self, shape, &(cudnn_binding){operand, offset});
}

cudnn_tensor builder_number(cudnn_builder *self, float value) {
    return add_tensor(self, (cudnn_shape){CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {1, 1, 1, 1}},
                      &(cudnn_binding){BY_VALUE, .value = value});
}

cudnn_tensor builder_virtual(cudnn_builder *self, cudnn_shape shape) {
    return add_tensor(self, shape, NULL);
}

cudnn_tensor builder_pointwise(cudnn_builder *self, cudnnPointwiseMode_t mode, cudnn_tensor y,
                               cudnn_tensor x, cudnn_tensor b) {
    cudnnDataType_t arithmetic =
        y.shape.type == CUDNN_DATA_BOOLEAN ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT;
    descriptor how = DESCRIBE(self, POINTWISE, ARRAY_OF(POINTWISE_MODE, POINTWISE_MODE, 1, &mode),
                              ARRAY_OF(POINTWISE_MATH_PREC, DATA_TYPE, 1, &arithmetic));
    builder_add(self,
                DESCRIBE(self, OPERATION_POINTWISE, LINK_TO(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                         LINK_TO(OPERATION_POINTWISE_XDESC, x.handle),
                         ARRAY_OF(OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, 1,
                                  b.handle ? &b.handle : NULL),
                         LINK_TO(OPERATION_POINTWISE_YDESC, y.handle)));
    return y;
}
