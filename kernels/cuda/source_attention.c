/* source_attention.c - the sources of the kernels around attention's products. */
#include "kernels/cuda/source_writer.h"

#include "base/array.h"
#include "kernels/cuda/attention_stages.h"

attention_layout attention_lay_out(const kernel_problem *problem, kernel_style style) {
    enum { WIDEST_VECTOR = 8, USUAL_SLICE = 256 };
    const layer_settings *layer = &problem->layer;
    size_t head_size = problem->columns / layer->heads;
    return (attention_layout){
        .matrices = problem->rows / layer->length * layer->heads,
        .length = layer->length,
        .head_size = head_size,
        .head_pitch = round_up(head_size, WIDEST_VECTOR),
        .slice = size_min(layer->length, style.slice ? style.slice : USUAL_SLICE),
        .score_pitch = round_up(layer->length, WIDEST_VECTOR),
    };
}

const char *write_attention(writer *w) {
    attention_layout layout = attention_lay_out(w->problem, w->style);
    bool backward = w->problem->op == KERNEL_ATTENTION_BACKWARD;
    w->source->stages = ATTENTION_STAGES;
    define(w, "BACKWARD", backward);
    define(w, "HEADS", w->problem->layer.heads);
    define(w, "MATRICES", layout.matrices);
    define(w, "LENGTH", layout.length);
    define(w, "HEAD_SIZE", layout.head_size);
    if (w->stage == STAGE_SOFTMAX) {
        if (!w->style.width)
            w->width = LOAD_BYTES / sizeof(float);
        size_t group = power_of_two_from(layout.score_pitch / w->width, WARP);
        w->blocks = divide_up(layout.matrices * layout.slice, w->source->block / group);
        define(w, "GROUP", group);
        define(w, "SLICE", layout.slice);
        define(w, "SCORE_PITCH", layout.score_pitch);
        define_flag(w, "CAUSAL", WITH_CAUSAL);
        return "attention_softmax.cu";
    }
    w->width = width_dividing(w->width, layout.head_size);
    cover_elements(w);
    w->source->grid[1] =
        (unsigned)attention_parts(w->stage == STAGE_PACK ? PACKED : RESULTS, backward);
    define(w, "HEAD_PITCH", layout.head_pitch);
    return "attention_pack.cu";
}

size_t attention_parts(int operand, bool backward) {
    if (operand == PACKED)
        return backward ? 4 : 3;
    if (operand == RESULTS)
        return backward ? 3 : 1;
    return backward ? 2 : 1;
}
