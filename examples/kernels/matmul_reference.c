/* What both matrix products are checked against: the plain sums, in double. */

void matmul_reference(float *c, const float *a, const float *b, long rows, long columns,
                      long depth);

void matmul_reference(float *c, const float *a, const float *b, long rows, long columns,
                      long depth) {
    for (long i = 0; i < rows; i++) {
        for (long j = 0; j < columns; j++) {
            double sum = 0;
            for (long k = 0; k < depth; k++)
                sum += (double)a[i * depth + k] * b[k * columns + j];
            c[i * columns + j] = (float)sum;
        }
    }
}
