// Prints the nanoseconds that one MPI call takes, over a mix of calls that go nowhere.
// Several ranks are taken to share one core.
#include <mpi.h>
#include <stdio.h>

enum { ROUNDS = 500000, CALLS_IN_A_ROUND = 4 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm alone = ranks == 1 ? MPI_COMM_WORLD : MPI_COMM_SELF;
  double sent = 1;
  double received = 0;
  const double start = MPI_Wtime();
  for (int round = 0; round < ROUNDS; ++round) {
    MPI_Request requests[2];
    MPI_Irecv(&received, 1, MPI_DOUBLE, 0, 0, alone, &requests[0]);
    MPI_Isend(&sent, 1, MPI_DOUBLE, 0, 0, alone, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Allreduce(&sent, &received, 1, MPI_DOUBLE, MPI_SUM, alone);
  }
  printf("ns %.1f\n", (MPI_Wtime() - start) * 1e9 / ROUNDS / CALLS_IN_A_ROUND / ranks);
  MPI_Finalize();
  return 0;
}
