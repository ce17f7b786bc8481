// Heat diffusion on a periodic two-dimensional process grid.
// Usage: heat [STEPS [WIDTH]], where each rank has WIDTH x WIDTH cells.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void exchange(double* cells, int width, MPI_Datatype column, MPI_Comm grid) {
  const size_t row = (size_t)width + 2;
  MPI_Request requests[8];
  MPI_Request* next = requests;
  for (int axis = 0; axis < 2; ++axis) {
    int below = 0;
    int above = 0;
    MPI_Cart_shift(grid, axis, 1, &below, &above);
    const size_t step = axis == 0 ? row : 1;
    const int count = axis == 0 ? width : 1;
    MPI_Datatype type = axis == 0 ? MPI_DOUBLE : column;
    double* first = cells + row + 1;
    double* last = first + (size_t)(width - 1) * step;
    MPI_Irecv(first - step, count, type, below, 0, grid, next++);
    MPI_Irecv(last + step, count, type, above, 1, grid, next++);
    MPI_Isend(last, count, type, above, 0, grid, next++);
    MPI_Isend(first, count, type, below, 1, grid, next++);
  }
  MPI_Status statuses[8];
  MPI_Waitall(8, requests, statuses);
}

static double diffuse(const double* cells, double* updated, int width) {
  const size_t row = (size_t)width + 2;
  double hottest = 0;
  for (size_t y = 1; y <= (size_t)width; ++y) {
    for (size_t at = y * row + 1; at <= y * row + (size_t)width; ++at) {
      updated[at] =
          (cells[at] + cells[at - 1] + cells[at + 1] + cells[at - row] + cells[at + row]) / 5;
      if (updated[at] > hottest) hottest = updated[at];
    }
  }
  return hottest;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int steps = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 20;
  const int width = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 256;
  int ranks = 0;
  int rank = 0;
  int shape[2] = {0, 0};
  MPI_Comm grid;
  MPI_Datatype column;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Dims_create(ranks, 2, shape);
  MPI_Cart_create(MPI_COMM_WORLD, 2, shape, (int[]){1, 1}, 0, &grid);
  MPI_Type_vector(width, 1, width + 2, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);

  const size_t area = ((size_t)width + 2) * ((size_t)width + 2);
  double* fields = calloc(2 * area, sizeof *fields);
  if (!fields) return MPI_Abort(MPI_COMM_WORLD, 1);
  if (rank == 0) fields[width + 3] = 1000;
  double hottest = 0;
  for (int step = 0; step < steps; ++step) {
    double* cells = fields + step % 2 * area;
    exchange(cells, width, column, grid);
    const double own = diffuse(cells, fields + (step + 1) % 2 * area, width);
    MPI_Allreduce(&own, &hottest, 1, MPI_DOUBLE, MPI_MAX, grid);
  }
  if (rank == 0) printf("After %d steps the hottest cell is at %.6f.\n", steps, hottest);
  free(fields);
  MPI_Type_free(&column);
  MPI_Finalize();
  return 0;
}
