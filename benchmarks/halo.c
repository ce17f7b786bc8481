// A periodic two-dimensional halo exchange of 64 KiB messages, with no computation.
#include <mpi.h>

enum { BYTES = 65536, STEPS = 4 };

static char sent[BYTES];
static char received[2][BYTES];

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int ranks = 0;
  int shape[2] = {0, 0};
  MPI_Comm grid;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Dims_create(ranks, 2, shape);
  MPI_Cart_create(MPI_COMM_WORLD, 2, shape, (int[]){1, 1}, 0, &grid);
  for (int sweep = 0; sweep < 2 * STEPS; ++sweep) {
    int peers[2];
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Cart_shift(grid, sweep % 2, 1, &peers[0], &peers[1]);
    for (int side = 0; side < 2; ++side) {
      MPI_Irecv(received[side], BYTES, MPI_BYTE, peers[side], side, grid, &requests[side]);
      MPI_Isend(sent, BYTES, MPI_BYTE, peers[1 - side], side, grid, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, statuses);
  }
  MPI_Finalize();
  return 0;
}
