#include "kernels/cpu/workspace.h"

#include "base/error.h"

autotune_status workspace_join(engine *on, size_t size) {
    workspace *shared = on->context;
    void *larger = NULL;
    shared->users++;
    if (size <= shared->size)
        return AUTOTUNE_OK;
    TRY(engine_allocate(on, size, &larger));
    engine_release(on, shared->memory);
    shared->memory = larger;
    shared->size = size;
    return AUTOTUNE_OK;
}

void workspace_leave(engine *on) {
    workspace *shared = on->context;
    if (--shared->users > 0)
        return;
    engine_release(on, shared->memory);
    *shared = (workspace){0};
}
