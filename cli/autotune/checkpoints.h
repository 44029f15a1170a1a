/* checkpoints.h - what --load and --save do: a trainer's state, and its batches' place with it. */
#ifndef CLI_AUTOTUNE_CHECKPOINTS_H
#define CLI_AUTOTUNE_CHECKPOINTS_H

#include "cli/batches.h"
#include "cli/command.h"

/* Both find what is wrong with a path before a search or a run has been spent. */
autotune_status checkpoints_try_loading(const char *path, const builtin_model *model,
                                        bool *resumable);
/* Only a checkpoint of ours, of the same model, may be replaced. */
autotune_status checkpoints_try_saving(const arguments *given, const char *path,
                                       const builtin_model *model);

/* `steps` counts those of earlier runs too. */
autotune_status checkpoints_resume(const char *path, autotune_trainer *trainer, batches *stream,
                                   size_t *steps);
autotune_status checkpoints_save(const char *path, autotune_trainer *trainer, const batches *stream,
                                 size_t steps);

#endif
