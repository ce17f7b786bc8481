#include "capture/tracer/record.h"

// What each rank contributes to the collective that makes a communicator.
enum { AGREEMENT_BYTES = 8 };

static int translate(MPI_Group from, int rank, MPI_Group to) {
  int translated = MPI_UNDEFINED;
  PMPI_Group_translate_ranks(from, 1, &rank, to, &translated);
  return translated;
}

struct Side {
  int size;
  int leader;  // world rank of the first member
  uint64_t fingerprint;
};

// Frees the group. Translating every member takes quadratic time in Open MPI, so it is optional.
static struct Side describe(MPI_Group group, bool fingerprint) {
  MPI_Group world;
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  struct Side side = {0, translate(group, 0, world), 0};
  PMPI_Group_size(group, &side.size);
  for (int rank = 0; fingerprint && rank < side.size; ++rank) {
    const int member = translate(group, rank, world);
    if (member == MPI_UNDEFINED) side.leader = MPI_UNDEFINED;
    side.fingerprint = (side.fingerprint + (uint64_t)member + 1) * UINT64_C(0x9e3779b97f4a7c15);
    side.fingerprint ^= side.fingerprint >> 29U;
  }
  PMPI_Group_free(&world);
  PMPI_Group_free(&group);
  return side;
}

static void put_foreign(struct Stream* s, MPI_Comm comm) {
  s->next = put_handle(s, begin_item(s, RAW_FOREIGN), BITS(comm));
}

static void put_joined(struct Stream* s, MPI_Comm comm, enum RawKinship kinship) {
  struct Side own = {0, 0, 0};
  struct Side remote = {0, INT32_MAX, 0};
  int index = 0;
  if (comm == MPI_COMM_NULL) {
    kinship = RAW_NOT_A_MEMBER;
  } else {
    MPI_Group group;
    int inter = 0;
    PMPI_Comm_rank(comm, &index);
    PMPI_Comm_group(comm, &group);
    own = describe(group, kinship == RAW_BY_MEMBERS);
    PMPI_Comm_test_inter(comm, &inter);
    if (inter) {
      PMPI_Comm_remote_group(comm, &group);
      remote = describe(group, kinship == RAW_BY_MEMBERS);
    }
  }
  if (own.leader == MPI_UNDEFINED || remote.leader == MPI_UNDEFINED) {
    put_foreign(s, comm);
    return;
  }
  // Of two groups, the one with the lower leader comes first.
  const bool own_first = own.leader < remote.leader;
  const struct Side* first = own_first ? &own : &remote;
  uint8_t* at = put_number(put_handle(s, begin_item(s, RAW_JOINED), BITS(comm)), kinship);
  at = put_number(at, (uint64_t)first->leader + own.fingerprint + remote.fingerprint);
  at = put_number(at, (uint64_t)own.size + (uint64_t)remote.size);
  at = put_number(at, (uint64_t)index + (own_first ? 0 : (uint64_t)remote.size));
  s->next = put_number(at, remote.size > 0 ? (uint64_t)first->size : 0);
}

static void put_duplicate(struct Stream* s, MPI_Comm comm, uint64_t copy) {
  record_collective(s, comm, AGREEMENT_BYTES);
  s->next = put_handle(s, begin_item(s, RAW_DUPLICATED), copy);
}

// A copy made by MPI_Comm_idup may not be asked anything yet, and need not be.
void record_duplicate(struct Stream* s, MPI_Comm comm, struct Handles new_comm) {
  put_duplicate(s, comm, BITS(comm_at(new_comm)));
}

void record_derived(struct Stream* s, MPI_Comm comm, struct Handles new_comm) {
  record_collective(s, comm, AGREEMENT_BYTES);
  put_joined(s, comm_at(new_comm), RAW_BY_PARENT_AND_LEADER);
}

// For calls that are collective over the new communicator rather than over a parent.
void record_gathering(struct Stream* s, struct Handles new_comm) {
  MPI_Comm comm = comm_at(new_comm);
  record_collective(s, comm == MPI_COMM_NULL ? MPI_COMM_SELF : comm, AGREEMENT_BYTES);
  if (comm != MPI_COMM_NULL) put_joined(s, comm, RAW_BY_MEMBERS);
}

void record_foreign(struct Stream* s, struct Handles new_comm) {
  put_foreign(s, comm_at(new_comm));
}

void record_new_window(struct Stream* s, MPI_Comm comm, struct Handles new_window) {
  put_duplicate(s, comm, BITS(window_at(new_window)));
}

void record_window(struct Stream* s, MPI_Win window, int target, uint64_t bytes, uint64_t reply) {
  put_transfer(s, RAW_COLLECTIVE, BITS(window), peer_code(target), reply, bytes);
}

void record_epoch_opened(struct Stream* s, MPI_Win window, enum RawItem direction,
                         MPI_Group group) {
  MPI_Group members;
  int size = 0;
  PMPI_Win_get_group(window, &members);
  PMPI_Group_size(group, &size);
  record_window(s, window, MPI_PROC_NULL, 0, 0);
  s->next = begin_item(s, direction);
  for (int rank = 0; rank < size; ++rank) put_entry(s, translate(group, rank, members), 0);
  end_list(s);
  PMPI_Group_free(&members);
}

// The converter recalls the peers from the call that opened the epoch.
void record_epoch_closed(struct Stream* s, MPI_Win window, enum RawItem direction) {
  record_window(s, window, MPI_PROC_NULL, 0, 0);
  s->next = put_number(begin_item(s, RAW_TAG), direction);
}
