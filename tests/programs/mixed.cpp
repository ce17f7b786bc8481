#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

extern "C" void exchange_in_cxx() {
  int rank = 0;
  double values[3] = {};
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Sendrecv_replace(values, 3, MPI_DOUBLE, (rank + 1) % 3, 24, MPI_ANY_SOURCE, 24,
                       MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
}
