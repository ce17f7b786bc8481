// An application's PMPI layer, which shows in its output and in its results.
#include <mpi.h>
#include <stdio.h>

int MPI_Barrier(MPI_Comm comm) {
  puts("layer");
  return PMPI_Barrier(comm);
}

void pmpi_allreduce_(void*, int*, int*, int*, int*, int*, int*) __attribute__((weak));

void mpi_allreduce_(void* in, int* out, int* count, int* type, int* op, int* comm, int* error) {
  pmpi_allreduce_(in, out, count, type, op, comm, error);
  *out += 100;
}
