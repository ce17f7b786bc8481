// What the wrappers record; hopcast/calls.toml says which function uses which.
#ifndef HOPCAST_RECORD_H
#define HOPCAST_RECORD_H

#include "capture/tracer/arguments.h"

HOT uint64_t peer_code(int peer) {
  if (peer >= 0) return (uint64_t)peer + RAW_FIRST_PEER;
  if (peer == MPI_PROC_NULL) return RAW_NO_PEER;
  return peer == MPI_ROOT ? RAW_OWN_ROOT : RAW_ANY;
}

HOT uint64_t tag_code(int tag) { return tag >= 0 ? (uint64_t)tag + RAW_FIRST_PEER : RAW_ANY; }

// The shape that RAW_SEND, RAW_RECEIVE and RAW_COLLECTIVE share.
HOT void put_transfer(struct Stream* s, enum RawItem item, uint64_t handle, uint64_t peer,
                      uint64_t second, uint64_t third) {
  uint8_t* at = put_handle(s, begin_item(s, item), handle);
  s->next = put_number(put_number(put_number(at, peer), second), third);
}

// Point-to-point and requests: point_to_point.c

void record_send(struct Stream* s, MPI_Comm comm, int destination, int tag, uint64_t bytes);
void record_posted(struct Stream* s, MPI_Comm comm, int source, int tag);
void record_received(struct Stream* s, MPI_Comm comm, struct Handles status);
void record_message(struct Stream* s, struct Handles message);
void record_request(struct Stream* s, struct Handles request);
void record_started(struct Stream* s, struct Handles requests, int count);
void record_all_completed(struct Stream* s, struct Handles requests, int count,
                          struct Handles statuses);
void record_some_completed(struct Stream* s, struct Handles requests, int incount, int outcount,
                           const int* indices, struct Handles statuses);
void record_inspected(struct Stream* s, MPI_Request request, struct Handles status);
void record_released(struct Stream* s, struct Handles request);
void expect_cancellations(void);

// Collectives: collectives.c. Only arguments that MPI calls significant on this rank are read,
// which also makes MPI_IN_PLACE need no test outside the all-to-alls.

void record_collective(struct Stream* s, MPI_Comm comm, uint64_t bytes);
void record_rooted(struct Stream* s, MPI_Comm comm, int root, MPI_Count root_count,
                   MPI_Datatype root_type, MPI_Count count, MPI_Datatype type);
void record_rooted_v(struct Stream* s, MPI_Comm comm, int root, enum RawItem root_direction,
                     struct Blocks root_blocks, MPI_Count count, MPI_Datatype type);
void record_blocks(struct Stream* s, MPI_Comm comm, MPI_Count send_count, MPI_Datatype send_type,
                   MPI_Count count, MPI_Datatype type);
void record_allgatherv(struct Stream* s, MPI_Comm comm, MPI_Count send_count,
                       MPI_Datatype send_type, struct Blocks blocks);
void record_reduce_scatter(struct Stream* s, MPI_Comm comm, struct Blocks blocks);
void record_alltoallv(struct Stream* s, MPI_Comm comm, struct Blocks outgoing,
                      struct Blocks incoming);
void record_neighbours(struct Stream* s, MPI_Comm comm, struct Blocks outgoing,
                       struct Blocks incoming);

// Lists of (peer, bytes).
HOT void put_entry(struct Stream* s, int peer, uint64_t bytes) {
  s->next = put_number(put_number(make_room(s), peer_code(peer)), bytes);
}
HOT void end_list(struct Stream* s) { s->next = put_number(make_room(s), RAW_NO_PEER); }

// Communicators and windows: communicators.c. The tracer itself never communicates; the converter
// works out who belongs together.

void record_duplicate(struct Stream* s, MPI_Comm comm, struct Handles new_comm);
void record_derived(struct Stream* s, MPI_Comm comm, struct Handles new_comm);
void record_gathering(struct Stream* s, struct Handles new_comm);
void record_foreign(struct Stream* s, struct Handles new_comm);
void record_new_window(struct Stream* s, MPI_Comm comm, struct Handles new_window);
void record_window(struct Stream* s, MPI_Win window, int target, uint64_t bytes, uint64_t reply);
void record_epoch_opened(struct Stream* s, MPI_Win window, enum RawItem direction, MPI_Group group);
void record_epoch_closed(struct Stream* s, MPI_Win window, enum RawItem direction);

// The run as a whole: session.c

void record_control(struct Stream* s, int level);

#endif
