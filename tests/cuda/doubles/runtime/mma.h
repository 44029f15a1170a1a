// mma.h - the TF32 tensor-core calls, for the host. A warp's first lane holds whole fragments and
// does all the work; the others' are empty.
#pragma once

namespace nvcuda::wmma {

struct matrix_a {
    static constexpr int rows = 16, columns = 8;
};
struct matrix_b {
    static constexpr int rows = 8, columns = 16;
};
struct accumulator {
    static constexpr int rows = 16, columns = 16;
};
struct row_major;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major };

template <class Use, int M, int N, int K, class Type, class Layout = void> struct fragment : Use {
    static_assert(M == 16 && N == 16 && K == 8, "the one shape that TF32 has");
    const int num_elements = threadIdx.x % 32 ? 0 : Use::rows * Use::columns;
    float x[Use::rows * Use::columns];
};

template <class Fragment> float &element(const Fragment &, const float *memory, int stride, int n) {
    if ((size_t)memory % 32 || stride % 4)
        __builtin_trap();
    return (float &)memory[n / Fragment::columns * stride + n % Fragment::columns];
}

template <class Fragment>
void load_matrix_sync(Fragment &to, const float *from, int stride, layout_t = mem_row_major) {
    for (int n = 0; n < to.num_elements; n++)
        to.x[n] = element(to, from, stride, n);
}

template <class Fragment>
void store_matrix_sync(float *to, const Fragment &from, int stride, layout_t) {
    for (int n = 0; n < from.num_elements; n++)
        element(from, to, stride, n) = from.x[n];
}

template <class Sums, class A, class B>
void mma_sync(Sums &d, const A &a, const B &b, const Sums &c) {
    for (int n = 0; n < d.num_elements; n++) {
        float sum = c.x[n];
        for (int k = 0; k < 8; k++)
            sum += a.x[n / 16 * 8 + k] * b.x[k * 16 + n % 16];
        d.x[n] = sum;
    }
}

inline float __float_to_tf32(float value) {
    return __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1FFFU);
}

} // namespace nvcuda::wmma
