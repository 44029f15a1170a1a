/* autotune/mpi.h - an autotune_comm over MPI. It is all in this header, so only a program that
 * includes it links MPI. docs/ranks.md is the guide. */
#ifndef AUTOTUNE_MPI_H
#define AUTOTUNE_MPI_H

#include <autotune.h>
#include <mpi.h>

static inline int autotune_mpi_maximum(void *communicator, double *values, size_t count) {
    return MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_DOUBLE, MPI_MAX,
                         *(MPI_Comm *)communicator);
}

/* `communicator` must outlive the search. */
static inline autotune_comm autotune_mpi_comm(MPI_Comm *communicator) {
    autotune_comm comm = {sizeof comm, 0, 0, autotune_mpi_maximum, (void *)communicator};
    MPI_Comm_rank(*communicator, &comm.rank);
    MPI_Comm_size(*communicator, &comm.ranks);
    return comm;
}

#endif
