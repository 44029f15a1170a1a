/* program.h - a step as a list of kernel calls, and the passes that make and improve it. */
#ifndef MODEL_PROGRAM_H
#define MODEL_PROGRAM_H

#include "kernels/problem.h"
#include "model/graph.h"

enum { NO_SLOT = -1 };

/* The trainer's own memory, which outlives any program; and the program's. */
typedef enum home {
    HOME_WEIGHTS,
    HOME_GRADIENTS,
    HOME_FIRST_MOMENTS,
    HOME_SECOND_MOMENTS,
    HOME_CAST_WEIGHTS,
    HOME_CONTROL,
    HOME_INPUT,
    HOME_LABELS,
    HOME_LOSS,
    HOME_STATISTICS,
    HOME_TEMPORARY
} home;

/* A place for one tensor. A temporary is written by exactly one instruction, or else through the
 * slots within it. */
typedef struct slot {
    home home;
    size_t offset;  /* in bytes; for a temporary, set by the memory plan */
    size_t size;    /* of a temporary; 0 once nothing writes it */
    bool is_within; /* another temporary, from whose start `offset` counts until the plan */
    int whole;      /* that one */
} slot;

typedef struct instruction {
    kernel_problem problem;
    int operands[MOST_OPERANDS];
} instruction;

typedef struct program {
    instruction *instructions;
    size_t instruction_count;
    slot *slots;
    size_t slot_count;
    int logits;        /* kept to the end for the caller, or NO_SLOT */
    size_t arena_size; /* for all the temporaries */
    bool out_of_memory;
} program;

typedef enum compile_mode {
    COMPILE_EAGER,
    COMPILE_DEFAULT,
    COMPILE_REDUCE_OVERHEAD,
    COMPILE_MAX_AUTOTUNE
} compile_mode;

typedef enum optimizer_form { FORM_PER_TENSOR, FORM_FOREACH, FORM_FUSED } optimizer_form;

typedef enum image_layout { LAYOUT_NCHW, LAYOUT_NHWC, LAYOUT_BLOCKED, LAYOUTS } image_layout;

typedef enum purpose {
    PURPOSE_TRAIN,
    PURPOSE_EVALUATE,
    PURPOSE_RECAST, /* only refresh the cast copy of the weights */
    /* The two halves of training, when gradients accumulate. */
    PURPOSE_ACCUMULATE,
    PURPOSE_UPDATE
} purpose;

/* The global knobs' values, and what the back end can do with them. */
typedef struct recipe {
    const precision *precision;
    compile_mode compile;
    optimizer_form form;
    image_layout layout;
    unsigned optional_flags, channel_block;
    size_t micro_batch; /* samples in a pass; 0 for as many as the trainer takes */
    size_t loss_chunk;  /* rows of logits at a time; 0 for all */
    bool recomputes;
} recipe;

/* Runs the passes that the recipe calls for. Free the program in any case. */
autotune_status program_compile(program *self, const autotune_model *graph, const update_rule *rule,
                                recipe how, purpose goal, size_t samples);
void program_free(program *self);

/* For the passes. Running out of memory is noted in the program, and makes them do nothing. */
int program_add_slot(program *self, home where, size_t offset);
int program_add_temporary(program *self, size_t size);
/* Makes a temporary into a part of another slot. */
void program_nest_slot(program *self, int part, int whole, size_t offset);
/* The slot that a slot is within, or else itself. */
static inline int program_whole_of(const program *self, int slot_index) {
    return self->slots[slot_index].is_within ? self->slots[slot_index].whole : slot_index;
}
/* Operands that the problem lacks are ignored. An output given as NO_SLOT gets a new temporary.
 * Returns operand 0. */
int program_emit(program *self, kernel_problem problem, const int *operands, size_t count);
#define EMIT(self, problem, ...)                                                                   \
    program_emit(self, problem, (const int[]){__VA_ARGS__},                                        \
                 sizeof((const int[]){__VA_ARGS__}) / sizeof(int))

/* The instruction before a reader that has a slot as its operand 0, or NULL. */
instruction *program_find_maker(instruction *first, const instruction *reader, int slot_index);

/* For each slot, how many operands name it, its writer's too. Free it with free(). */
size_t *program_count_mentions(program *self);

/* autodiff.c: the forward pass and, for training, the backward pass. */
void lower_graph(program *self, const autotune_model *graph, recipe how, purpose goal,
                 size_t samples);
/* Whether the step reads a parameter from the cast copy of the weights. */
bool reads_cast_copy(recipe how, const graph_node *parameter);
/* lower_loss.c */
bool can_chunk_loss(const autotune_model *graph, size_t samples, size_t rows);
/* optimizer.c */
void lower_update(program *self, const autotune_model *graph, const update_rule *rule, recipe how);
void lower_recast(program *self, const autotune_model *graph, autotune_type type);
/* early_updates.c, for a program that has its gradients and no update yet. */
bool can_update_early(const program *self, const update_rule *rule, recipe how);
/* The product that makes a large weight's whole gradient, moved behind its last reader; or NULL. */
instruction *take_gradient_product(program *self, const graph_node *weight, size_t cast_offset);
void move_last_to_front(program *self);
/* fusion.c */
void fuse(program *self, unsigned optional_flags);
/* chains.c */
void join_chains(program *self);
/* deferred_norms.c */
void defer_norms(program *self);
/* masks.c */
void keep_masks(program *self);
/* folded_norms.c */
void fold_norms(program *self);
/* recompute.c */
void recompute_activations(program *self);
/* memory_plan.c */
void plan_memory(program *self, bool tight);

#endif
