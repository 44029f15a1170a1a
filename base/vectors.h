/* vectors.h - wider vectors for the few loops that read every element of a model. */
#ifndef BASE_VECTORS_H
#define BASE_VECTORS_H

#include <stdlib.h> /* for __GLIBC__ */

/* For static functions. The loader picks the clone, before a sanitizer would have started. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define ALSO_FOR_AVX2
#endif

#endif
