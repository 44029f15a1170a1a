/* c_inputs.h - asks the C compiler, the linker and the loader which files they read. Each function
 * adds those to the order's inputs. */
#ifndef OPS_USER_KERNEL_C_INPUTS_H
#define OPS_USER_KERNEL_C_INPUTS_H

#include "ops/user_kernel/toolchain.h"
#include "ops/user_kernel/workroom.h"

/* As toolchain.h describes them. */
autotune_status c_inputs_survey(const build_order *order, json_t *folders);
autotune_status c_inputs_list_headers(const build_order *order);

/* From the room's rule, if one was written. */
autotune_status c_inputs_read_rule(const build_order *order, const workroom *room);

#endif
