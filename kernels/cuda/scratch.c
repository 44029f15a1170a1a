/* scratch.c - a borrower gets the smallest block that is large enough, or else a new one. A block
 * never grows or moves, and is freed when its last user leaves. */
#include "kernels/cuda/cuda_engine.h"

#include "base/array.h"

#include <stdlib.h>

static void drop_block(cuda_engine *own, scratch_block *block) {
    *block = own->scratch[--own->scratch_count];
    if (own->scratch_count)
        return;
    free(own->scratch);
    own->scratch = NULL;
}

autotune_status scratch_borrow(engine *on, size_t size, void **memory) {
    cuda_engine *own = on->context;
    scratch_block *best = NULL;
    *memory = NULL;
    for (size_t i = 0; i < own->scratch_count; i++)
        if (own->scratch[i].size >= size && (!best || own->scratch[i].size < best->size))
            best = &own->scratch[i];
    if (!best) {
        best = ARRAY_PUSH(own->scratch, own->scratch_count);
        if (!best)
            return OUT_OF_MEMORY("a kernel's scratch memory");
        best->size = size;
        autotune_status status = engine_allocate(on, size, &best->memory);
        if (status != AUTOTUNE_OK) {
            drop_block(own, best);
            return status;
        }
    }
    best->users++;
    *memory = best->memory;
    return AUTOTUNE_OK;
}

void scratch_give_back(engine *on, void *memory) {
    cuda_engine *own = on->context;
    for (size_t i = 0; i < own->scratch_count; i++) {
        if (own->scratch[i].memory == memory && --own->scratch[i].users == 0) {
            engine_release(on, memory);
            drop_block(own, &own->scratch[i]);
            return;
        }
    }
}
