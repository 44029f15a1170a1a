/* records.h - CUPTI's records in the version that we are built for. They grow at their ends from
 * one version to the next, and we read only what all have. */
#ifndef PROFILER_CUDA_RECORDS_H
#define PROFILER_CUDA_RECORDS_H

#include <cupti_activity.h>
#include <cupti_version.h>

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
typedef CUpti_ActivityMemcpy6 copy_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
typedef CUpti_ActivityMemcpy5 copy_record;
#endif
typedef CUpti_ActivityMemset4 fill_record;

#endif
