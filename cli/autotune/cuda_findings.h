/* cuda_findings.h - for autotune doctor: what there is of CUDA on this machine. */
#ifndef CLI_CUDA_FINDINGS_H
#define CLI_CUDA_FINDINGS_H

#include "base/json.h"
#include "device/device.h"

/* An object with the GPU's `device`, or the `problem` that keeps it from use. If a GPU was chosen,
 * it also maps each part's name to its version, or to why it cannot be used. */
json_t *examine_cuda(const device *chosen);

#endif
