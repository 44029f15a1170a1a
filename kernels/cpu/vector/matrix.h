/* matrix.h - an operand of a product, which need not be a matrix in memory, and its packed forms.
 *
 * Packed data is in steps of the depth, a float's size each. If it is `paired`, a step holds two
 * bf16 values, and an odd depth ends with a zero. Otherwise it is one value, widened to fp32. */
#ifndef KERNELS_CPU_VECTOR_MATRIX_H
#define KERNELS_CPU_VECTOR_MATRIX_H

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/vector/tile.h"

enum { LONGEST_FETCH = 512 /* floats' worth of a row */, FETCH_PITCH = LONGEST_FETCH + LINE };

typedef struct matrix {
    /* Copies a rectangle, as fp32 or in its own type, into rows `pitch` floats apart. It may write
     * a vector past each row's end. */
    void (*fetch)(const struct matrix *self, autotune_type as, float *to, size_t pitch, span rows,
                  span columns);
    /* Optional: about what that would read. */
    area (*locate)(const struct matrix *self, span rows, span columns);
    const void *data;
    autotune_type type;
    size_t stride;
    bool transposed; /* the product reads it the other way round */
    const void *context;
} matrix;

/* Each step of a panel has `width` floats, and the next panel is `pitch` floats on. */
typedef struct panels {
    float *first;
    size_t width, pitch;
    bool paired;
} panels;

/* Of the values in a packed form. */
INLINE autotune_type packed_type(bool paired) {
    return paired ? AUTOTUNE_BF16 : AUTOTUNE_F32;
}

/* A row-major matrix in memory. */
matrix NAMED(plain_matrix)(const void *data, autotune_type type, size_t stride, bool transposed);

/* Both pad with zeros to whole panels, and take at most LONGEST_FETCH of a row in memory. In the
 * first, such a row is a step of the depth; in the second, it runs along the depth. */
void NAMED(pack_straight)(const matrix *from, panels to, span depth, span columns);
void NAMED(pack_transposed)(const matrix *from, panels to, span depth, span columns);
/* Of any size, for the right-hand side of a product. */
void NAMED(pack_panels)(const matrix *from, panels to, span depth, span columns);

/* Rows along the depth, `pitch` floats apart, and then rows of zeros up to a ROW_UNIT: leftovers
 * could be slow subnormals. */
void NAMED(pack_rows)(const matrix *from, bool paired, float *to, size_t pitch, span rows,
                      span depth);

#endif
