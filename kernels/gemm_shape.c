#include "kernels/gemm_shape.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "kernels/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double most_elements = 0x1p48; /* so that no size in bytes can overflow */

static size_t side(const gemm_shape *self, int matrix, bool second) {
    const size_t sides[GEMM_MATRICES][2] = {
        {self->m, self->k}, {self->k, self->n}, {self->m, self->n}};
    return sides[matrix][second != (matrix != GEMM_C && self->transposed[matrix])];
}

size_t gemm_rows(const gemm_shape *self, int matrix) {
    return side(self, matrix, false);
}

size_t gemm_columns(const gemm_shape *self, int matrix) {
    return side(self, matrix, true);
}

autotune_type gemm_type(const gemm_shape *self, int matrix) {
    return matrix == GEMM_C ? self->c_type : self->type;
}

size_t gemm_extent(const gemm_shape *self, int matrix) {
    return (self->batch - 1) * self->strides[matrix] +
           (gemm_columns(self, matrix) - 1) * self->leading[matrix] + gemm_rows(self, matrix);
}

static autotune_status check_types(const gemm_shape *self) {
    if (self->type != AUTOTUNE_F32 && self->type != AUTOTUNE_BF16 && self->type != AUTOTUNE_F16)
        return INVALID("the type must be AUTOTUNE_F32, AUTOTUNE_BF16 or AUTOTUNE_F16");
    if (self->c_type != self->type && self->c_type != AUTOTUNE_F32)
        return INVALID("C must have the type of A and B, or AUTOTUNE_F32");
    return self->tf32 && self->type != AUTOTUNE_F32 ? INVALID("TF32 is for AUTOTUNE_F32 alone")
                                                    : AUTOTUNE_OK;
}

static autotune_status complete_matrix(gemm_shape *self, int matrix, char name) {
    size_t rows = gemm_rows(self, matrix);
    size_t *leading = &self->leading[matrix];
    if (*leading == 0)
        *leading = rows;
    if (self->batch == 1)
        self->strides[matrix] = 0;
    if (*leading < rows)
        return INVALID("ld%c is %zu, and must be at least %zu", name, *leading, rows);
    if ((double)self->batch * (double)self->strides[matrix] +
            (double)gemm_columns(self, matrix) * (double)*leading >
        most_elements)
        return INVALID("%c spans more than 2^48 elements", name - 'a' + 'A');
    return AUTOTUNE_OK;
}

/* One after another; or side by side within the leading dimension, as attention's heads are. */
static bool results_are_apart(const gemm_shape *self) {
    size_t stride = self->strides[GEMM_C];
    size_t leading = self->leading[GEMM_C];
    return self->batch == 1 || stride >= (self->n - 1) * leading + self->m ||
           (stride >= self->m && leading >= (self->batch - 1) * stride + self->m);
}

autotune_status gemm_shape_complete_as(gemm_shape *self, bool exchanged) {
    const char *matrices = exchanged ? "bac" : "abc";
    const char *const names[] = {exchanged ? "n" : "m", exchanged ? "m" : "n", "k", "the batch"};
    const size_t sizes[] = {self->m, self->n, self->k, self->batch};
    TRY(check_types(self));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i] < 1 || sizes[i] > INT32_MAX)
            return INVALID("%s is %zu, and must be from 1 to %d", names[i], sizes[i], INT32_MAX);
    for (int matrix = 0; matrix < GEMM_MATRICES; matrix++)
        TRY(complete_matrix(self, matrix, matrices[matrix]));
    if (!results_are_apart(self))
        return INVALID("stride_c is %zu, so the batch's results overlap; %zu keeps them apart",
                       self->strides[GEMM_C], self->n * self->leading[GEMM_C]);
    return AUTOTUNE_OK;
}

autotune_status gemm_shape_complete(gemm_shape *self) {
    return gemm_shape_complete_as(self, false);
}

int gemm_shape_compare(const void *one, const void *other) {
    return memcmp(one, other, offsetof(gemm_shape, accumulates) + sizeof(bool));
}

static const char *precision_name(const gemm_shape *self) {
    if (self->type == AUTOTUNE_F32)
        return self->tf32 ? "tf32" : "fp32";
    return self->type == AUTOTUNE_BF16 ? "bf16" : "fp16";
}

const char *gemm_signature(const gemm_shape *self, char text[GEMM_SIGNATURE_SIZE]) {
    const size_t size = GEMM_SIGNATURE_SIZE;
    snprintf(text, size, "gemm %s %c%c m=%zu n=%zu k=%zu lda=%zu ldb=%zu ldc=%zu",
             precision_name(self), self->transposed[GEMM_A] ? 't' : 'n',
             self->transposed[GEMM_B] ? 't' : 'n', self->m, self->n, self->k, self->leading[GEMM_A],
             self->leading[GEMM_B], self->leading[GEMM_C]);
    if (self->batch > 1)
        text_append(text, size, " batch=%zu sa=%zu sb=%zu sc=%zu", self->batch,
                    self->strides[GEMM_A], self->strides[GEMM_B], self->strides[GEMM_C]);
    text_append(text, size, "%s%s%s%s", self->c_type != self->type ? " wide" : "",
                self->bias ? " bias" : "", self->scales ? " alpha" : "",
                self->accumulates ? " beta" : "");
    if (self->misalignment)
        text_append(text, size, " align=%u", self->misalignment);
    if (self->threads)
        text_append(text, size, " threads=%d", self->threads);
    return text;
}

static size_t number_after(const char *signature, const char *label) {
    const char *at = strstr(signature, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

/* Reads loosely, and then insists that the shape gives the same text back. */
bool gemm_shape_from_signature(gemm_shape *self, const char *signature) {
    const char *s = signature;
    autotune_type narrow = strstr(s, " bf16 ") ? AUTOTUNE_BF16 : AUTOTUNE_F16;
    autotune_type type = strstr(s, " fp32 ") || strstr(s, " tf32 ") ? AUTOTUNE_F32 : narrow;
    size_t alignment = number_after(s, " align=");
    bool is_alignment =
        alignment == 8 || alignment == 4 || (alignment == 2 && type != AUTOTUNE_F32);
    *self = (gemm_shape){
        .m = number_after(s, " m="),
        .n = number_after(s, " n="),
        .k = number_after(s, " k="),
        .batch = size_max(1, number_after(s, " batch=")),
        .leading = {number_after(s, " lda="), number_after(s, " ldb="), number_after(s, " ldc=")},
        .strides = {number_after(s, " sa="), number_after(s, " sb="), number_after(s, " sc=")},
        .type = type,
        .c_type = strstr(s, " wide") ? AUTOTUNE_F32 : type,
        .misalignment = is_alignment ? (unsigned)alignment : 0,
        .threads = (int)size_min(number_after(s, " threads="), MOST_THREADS),
        .transposed = {strstr(s, " tn ") || strstr(s, " tt "),
                       strstr(s, " nt ") || strstr(s, " tt ")},
        .tf32 = strstr(s, " tf32 "),
        .bias = strstr(s, " bias"),
        .scales = strstr(s, " alpha"),
        .accumulates = strstr(s, " beta"),
    };
    char again[GEMM_SIGNATURE_SIZE];
    return gemm_shape_complete(self) == AUTOTUNE_OK && strcmp(gemm_signature(self, again), s) == 0;
}
