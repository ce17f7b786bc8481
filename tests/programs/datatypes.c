// Rank 0 sends one item of each kind of derived datatype, freeing it before making the next.
#include <mpi.h>

static char buffer[4096];

static void send_and_free(MPI_Datatype* type) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Type_commit(type);
  if (rank == 0) MPI_Send(buffer, 1, *type, 1, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(buffer, 1, *type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Type_free(type);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int lengths[] = {2, 5};
  const int places[] = {0, 16};
  const MPI_Aint offsets[] = {0, 64};
  MPI_Datatype type;
  for (int n = 1; n <= 3; ++n) {
    MPI_Type_contiguous(n, MPI_INT, &type);
    send_and_free(&type);
    MPI_Type_vector(n, 3, 4, MPI_DOUBLE, &type);
    send_and_free(&type);
    MPI_Type_create_hvector(n, 5, 64, MPI_SHORT, &type);
    send_and_free(&type);
    MPI_Type_indexed(2, lengths, places, MPI_INT, &type);
    send_and_free(&type);
    MPI_Type_create_hindexed(2, lengths, offsets, MPI_CHAR, &type);
    send_and_free(&type);
    MPI_Type_create_indexed_block(2, n, places, MPI_INT, &type);
    send_and_free(&type);
    MPI_Type_create_struct(2, lengths, offsets, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    send_and_free(&type);
    MPI_Type_create_subarray(2, (int[]){4, 8}, lengths, (int[]){0, 1}, MPI_ORDER_C, MPI_INT, &type);
    send_and_free(&type);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 64, &type);
    send_and_free(&type);
    MPI_Type_dup(MPI_SHORT, &type);
    send_and_free(&type);
  }
  MPI_Finalize();
  return 0;
}
