// Collectives, communicators, one-sided calls and files, on four ranks.
// Arguments that MPI ignores are left invalid, as real programs leave them.
#include <mpi.h>
#include <stddef.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif
#if MPI_VERSION < 4
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif

#define WORLD MPI_COMM_WORLD
#define UNUSED 0, MPI_DATATYPE_NULL

static int out[4096];
static int in[4096];
static const int counts[4] = {1, 0, 3, 4};
static const int places[4] = {0, 64, 128, 192};
static int rank;

static void uniform(void) {
  const int root = rank == 1;
  MPI_Request request;
  MPI_Bcast(out, 2, MPI_INT, 1, WORLD);
  MPI_Reduce(root ? MPI_IN_PLACE : out, in, 3, MPI_INT, MPI_SUM, 1, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, in, 4, MPI_INT, MPI_SUM, WORLD);
  if (root) MPI_Gather(MPI_IN_PLACE, UNUSED, in, 5, MPI_INT, 1, WORLD);
  if (!root) MPI_Gather(out, 5, MPI_INT, NULL, UNUSED, 1, WORLD);
  if (root) MPI_Scatter(out, 6, MPI_INT, MPI_IN_PLACE, UNUSED, 1, WORLD);
  if (!root) MPI_Scatter(NULL, UNUSED, in, 6, MPI_INT, 1, WORLD);
  MPI_Allgather(MPI_IN_PLACE, UNUSED, in, 7, MPI_INT, WORLD);
  MPI_Alltoall(out, 8, MPI_INT, in, 8, MPI_INT, WORLD);
  MPI_Scan(out, in, 9, MPI_INT, MPI_SUM, WORLD);
  MPI_Exscan(out, in, 10, MPI_INT, MPI_SUM, WORLD);
  MPI_Reduce_scatter_block(out, in, 11, MPI_INT, MPI_SUM, WORLD);
  MPI_Ibcast(out, 12, MPI_INT, 1, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Allreduce_init(out, in, 13, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
  MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
}

static void varying(void) {
  const int own = counts[rank];
  const int owns[4] = {own, own, own, own};
  const int sums[4] = {rank, rank + 1, rank + 2, rank + 3};
  const MPI_Datatype types[4] = {MPI_CHAR, MPI_CHAR, MPI_SHORT, MPI_DOUBLE};
  const MPI_Datatype own_types[4] = {types[rank], types[rank], types[rank], types[rank]};
  const int root = rank == 2;
  MPI_Gatherv(out, own, MPI_INT, in, root ? counts : NULL, root ? places : NULL, MPI_INT, 2, WORLD);
  MPI_Scatterv(out, root ? counts : NULL, root ? places : NULL, MPI_INT, in, own, MPI_INT, 2,
               WORLD);
  MPI_Allgatherv(MPI_IN_PLACE, UNUSED, in, counts, places, MPI_INT, WORLD);
  MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
  MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, sums, places, MPI_INT, WORLD);
  MPI_Alltoallw(out, counts, places, types, in, owns, places, own_types, WORLD);
#if MPI_VERSION >= 4
  const MPI_Count large_counts[4] = {1, 0, 3, 4};
  const MPI_Aint large_places[4] = {0, 64, 128, 192};
  MPI_Allgatherv_c(out, own, MPI_INT, in, large_counts, large_places, MPI_INT, WORLD);
#endif
}

// The first member sends to the last, with a tag that says which communicator it was.
static void use(MPI_Comm comm, int tag) {
  int index = 0;
  int size = 0;
  if (comm == MPI_COMM_NULL) return;
  MPI_Comm_rank(comm, &index);
  MPI_Comm_size(comm, &size);
  if (index == 0) MPI_Send(out, 1, MPI_INT, size - 1, tag, comm);
  if (index == size - 1) MPI_Recv(in, 1, MPI_INT, 0, tag, comm, MPI_STATUS_IGNORE);
  MPI_Comm_free(&comm);
}

static void communicators(void) {
  MPI_Comm comm;
  MPI_Group everyone;
  MPI_Group some;
  MPI_Request request;
  MPI_Comm_dup(WORLD, &comm);
  use(comm, 1);
  MPI_Comm_idup(WORLD, &comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  use(comm, 2);
  MPI_Comm_split(WORLD, rank % 2, -rank, &comm);
  use(comm, 3);
  MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &comm);
  use(comm, 4);
  MPI_Comm_group(WORLD, &everyone);
  MPI_Group_incl(everyone, 3, (int[]){3, 0, 1}, &some);
  MPI_Comm_create(WORLD, some, &comm);
  use(comm, 5);
  comm = MPI_COMM_NULL;
  if (rank != 2) MPI_Comm_create_group(WORLD, some, 0, &comm);
  use(comm, 6);
}

static void between_groups(void) {
  MPI_Comm side;
  MPI_Comm both;
  MPI_Comm merged;
  const int alone = rank == 2;
  MPI_Comm_split(WORLD, alone, rank, &side);
  MPI_Intercomm_create(side, 0, WORLD, alone ? 0 : 2, 0, &both);
  if (alone) MPI_Send(out, 1, MPI_INT, 2, 7, both);
  if (rank == 3) {
    MPI_Request request;
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 7, both, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request request;
  const int own_side_root = rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
  MPI_Ireduce(out, in, 14, MPI_INT, MPI_SUM, alone ? 1 : own_side_root, both, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Barrier(both);
  MPI_Intercomm_merge(both, !alone, &merged);
  use(merged, 8);
}

static void topologies(void) {
  MPI_Comm comm;
  MPI_Comm row;
  const int next = (rank + 1) % 4;
  const int previous = (rank + 3) % 4;
  MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){0, 0}, 0, &comm);
  MPI_Neighbor_allgather(out, 15, MPI_INT, in, 15, MPI_INT, comm);
  MPI_Cart_sub(comm, (int[]){0, 1}, &row);
  use(row, 9);
  MPI_Graph_create(WORLD, 4, (int[]){3, 4, 5, 6}, (int[]){1, 2, 3, 0, 0, 0}, 0, &comm);
  MPI_Neighbor_alltoall(out, 16, MPI_INT, in, 16, MPI_INT, comm);
  MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, counts, 1, &next, counts, MPI_INFO_NULL, 0,
                                 &comm);
  MPI_Neighbor_alltoallv(out, (int[]){rank + 1}, places, MPI_INT, in, (int[]){previous + 1}, places,
                         MPI_INT, comm);
}

static void one_sided(void) {
  MPI_Win window;
  MPI_Group everyone;
  MPI_Group next;
  MPI_Group previous;
  int* memory = NULL;
  const int target = (rank + 1) % 4;
  MPI_Win_allocate(4096, sizeof(int), MPI_INFO_NULL, WORLD, &memory, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, 17, MPI_INT, target, 0, 17, MPI_INT, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window);
  MPI_Get(in, 18, MPI_INT, target, 0, 18, MPI_INT, window);
  MPI_Fetch_and_op(out, in + 100, MPI_INT, target, 100, MPI_SUM, window);
  MPI_Win_unlock(target, window);
  MPI_Barrier(WORLD);
  MPI_Comm_group(WORLD, &everyone);
  MPI_Group_incl(everyone, 1, &target, &next);
  MPI_Group_incl(everyone, 1, (int[]){(rank + 3) % 4}, &previous);
  MPI_Win_post(previous, 0, window);
  MPI_Win_start(next, 0, window);
  MPI_Accumulate(out, 19, MPI_INT, target, 0, 19, MPI_INT, MPI_SUM, window);
  MPI_Win_complete(window);
  MPI_Win_wait(window);
  MPI_Win_free(&window);
}

static void files(void) {
  MPI_File file;
  MPI_Request request;
  MPI_File_open(WORLD, "scratch.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, 400L * rank, out, 20, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_iread_at(file, 400L * rank, in, 20, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  uniform();
  varying();
  communicators();
  between_groups();
  topologies();
  one_sided();
  files();
  MPI_Finalize();
  return 0;
}
