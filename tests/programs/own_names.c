// A function that shares its name with one of Fortran's MPI, and a program that calls it.
#ifdef LIBRARY
double mpi_scan(int whole, double part) { return whole + part; }
#else
#include <mpi.h>
#include <stdio.h>

double mpi_scan(int whole, double part);

int main(void) {
  MPI_Init(NULL, NULL);
  printf("%g\n", mpi_scan(1, 0.5));
  return MPI_Finalize();
}
#endif
