/* source_writer.h - what the writers of each op's source share. Private to source*.c. */
#ifndef KERNELS_CUDA_SOURCE_WRITER_H
#define KERNELS_CUDA_SOURCE_WRITER_H

#include "kernels/cuda/source.h"

#include <stdio.h>

enum {
    WARP = 32,
    LOAD_BYTES = 16,  /* the widest that one thread can move at once */
    BLOCKS_PER_SM = 4 /* enough loads in flight for a kernel that loops */
};

typedef struct writer {
    FILE *out;
    const kernel_problem *problem;
    kernel_source *source;
    kernel_style style;
    unsigned stage;
    size_t multiprocessors, width;
    size_t blocks;   /* along x */
    size_t resident; /* blocks whose registers must fit a multiprocessor at once; 0 for one */
} writer;

/* Defines what the kernel asks for, settles its launch, and returns the file that holds it. */
typedef const char *op_writer(writer *w);

void define(writer *w, const char *name, size_t number);
void define_real(writer *w, const char *name, float real);
void define_flag(writer *w, const char *name, unsigned flag);

size_t power_of_two_from(size_t least, size_t most);
/* Halves a width until it divides the length. */
size_t width_dividing(size_t width, size_t length);
/* Each row must start on a whole vector. */
void fit_width_to_rows(writer *w);

/* A vector for each thread. */
void cover_elements(writer *w);
/* A block along x for each tile of columns.cuh. Returns ACROSS, which it defines. */
size_t cover_columns(writer *w);
/* Blocks along y share rows that one alone would take `rounds` to cover, and between them add up
 * `sums` numbers for each column. */
void share_rows(writer *w, size_t rounds, size_t blocks_per_sm, size_t sums);
/* The workspace for the prelude's function of this name. */
void sum_over_grid(writer *w);

/* source_sequences.c */
op_writer write_cross_entropy, write_embedding, write_embedding_backward, write_layer_norm,
    write_layer_norm_backward;

/* source_attention.c */
op_writer write_attention;

/* source_images.c */
op_writer write_batch_norm, write_fold_norm, write_reorder, write_pool;
bool takes_layouts(const kernel_problem *problem);

#endif
