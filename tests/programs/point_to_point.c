// Every way to send, receive and complete, on three ranks. Rank r sends to rank r + 1.
// A message's tag is also its size in bytes, so a trace can be checked against itself.
#include <mpi.h>
#include <stdio.h>

static char out[1 << 16];
static char in[4][1 << 16];
static int rank;
static int next;
static int previous;
static long messages;
static long bytes;

#define WORLD MPI_COMM_WORLD
#define SEND(size) out, counted(size), MPI_BYTE, next, size, WORLD
#define ANY(buffer) in[buffer], sizeof in[0], MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD

static int counted(int size) {
  ++messages;
  bytes += size;
  return size;
}

static void modes(void) {
  static char attached[1 << 16];
  MPI_Request requests[4];
  MPI_Request ready[4];
  MPI_Buffer_attach(attached, sizeof attached);
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 4; ++i) MPI_Irecv(ANY(i), &ready[i]);
    MPI_Barrier(WORLD);
    if (round == 0) {
      MPI_Send(SEND(0));
      MPI_Ssend(SEND(2));
      MPI_Bsend(SEND(3));
      MPI_Rsend(SEND(4));
    } else {
      MPI_Isend(SEND(50000), &requests[0]);
      MPI_Issend(SEND(6), &requests[1]);
      MPI_Ibsend(SEND(7), &requests[2]);
      MPI_Irsend(SEND(8), &requests[3]);
      MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Waitall(4, ready, MPI_STATUSES_IGNORE);
  }
  MPI_Sendrecv(out, counted(9), MPI_BYTE, next, 9, ANY(0), MPI_STATUS_IGNORE);
  MPI_Sendrecv_replace(out, counted(10), MPI_BYTE, next, 10, previous, 10, WORLD,
                       MPI_STATUS_IGNORE);
  MPI_Send(out, 5, MPI_BYTE, MPI_PROC_NULL, 0, WORLD);
  MPI_Recv(in, 5, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
}

static void completions(void) {
  MPI_Request requests[3];
  int indices[3];
  for (int form = 0; form < 6; ++form) {
    for (int i = 0; i < 3; ++i) MPI_Irecv(ANY(i), &requests[i]);
    for (int i = 0; i < 3; ++i) MPI_Send(SEND(100 + 10 * form + i));
    for (int done = 0, count = 0; done < 3; done += count) {
      count = 1;
      if (form == 0) MPI_Waitany(3, requests, indices, MPI_STATUS_IGNORE);
      if (form == 1) MPI_Waitsome(3, requests, &count, indices, MPI_STATUSES_IGNORE);
      if (form == 2) MPI_Test(&requests[done], &count, MPI_STATUS_IGNORE);
      if (form == 3) MPI_Testany(3, requests, indices, &count, MPI_STATUS_IGNORE);
      if (form == 4) MPI_Testsome(3, requests, &count, indices, MPI_STATUSES_IGNORE);
      if (form == 5) MPI_Testall(3, requests, &count, MPI_STATUSES_IGNORE);
      if (form == 5) count *= 3;
    }
  }
}

static void probes(void) {
  MPI_Request request;
  MPI_Message message;
  int found = 0;
  for (int size = 201; size <= 204; ++size) MPI_Bsend(SEND(size));
  MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
  MPI_Recv(ANY(0), MPI_STATUS_IGNORE);
  while (!found) MPI_Iprobe(previous, 202, WORLD, &found, MPI_STATUS_IGNORE);
  MPI_Recv(ANY(0), MPI_STATUS_IGNORE);
  MPI_Mprobe(MPI_ANY_SOURCE, 203, WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 999, MPI_BYTE, &message, MPI_STATUS_IGNORE);
  for (found = 0; !found;) MPI_Improbe(previous, 204, WORLD, &found, &message, MPI_STATUS_IGNORE);
  MPI_Imrecv(in, 999, MPI_BYTE, &message, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void persistent(void) {
  MPI_Request requests[2];
  MPI_Recv_init(ANY(0), &requests[0]);
  MPI_Send_init(out, 300, MPI_BYTE, next, 300, WORLD, &requests[1]);
  for (int round = 0; round < 3; ++round) {
    counted(300);
    if (round == 0) {
      MPI_Start(&requests[0]);
      MPI_Start(&requests[1]);
    } else {
      MPI_Startall(2, requests);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);
}

static void loose_ends(void) {
  MPI_Request request;
  MPI_Datatype sparse;
  MPI_Irecv(in, 9, MPI_BYTE, previous, 9999, WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);

  MPI_Type_vector(10, 5, 20, MPI_DOUBLE, &sparse);
  MPI_Type_commit(&sparse);
  MPI_Isend(out, counted(800) / 400, sparse, next, 800, WORLD, &request);
  MPI_Request_free(&request);
  MPI_Recv(in, 100, MPI_DOUBLE, previous, 800, WORLD, MPI_STATUS_IGNORE);

  // Both sends finish at once, and may get one handle; they are waited for in the other order.
  MPI_Request first;
  MPI_Request second;
  MPI_Isend(SEND(11), &first);
  MPI_Isend(SEND(12), &second);
  MPI_Wait(&second, MPI_STATUS_IGNORE);
  MPI_Wait(&first, MPI_STATUS_IGNORE);
  MPI_Recv(ANY(0), MPI_STATUS_IGNORE);
  MPI_Recv(ANY(0), MPI_STATUS_IGNORE);
#if MPI_VERSION >= 4
  MPI_Irecv_c(ANY(0), &request);
  MPI_Send_c(SEND(13));
  MPI_Wait(&request, MPI_STATUS_IGNORE);
#endif
}

int main(int argc, char** argv) {
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  next = (rank + 1) % ranks;
  previous = (rank + ranks - 1) % ranks;
  modes();
  completions();
  probes();
  persistent();
  loose_ends();
  MPI_Barrier(WORLD);
  printf("%d,%d,%ld,%ld\n", rank, next, messages, bytes);
  MPI_Finalize();
  return 0;
}
