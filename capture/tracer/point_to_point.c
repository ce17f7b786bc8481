#include "capture/tracer/record.h"

static atomic_bool cancels;

void expect_cancellations(void) { atomic_store_explicit(&cancels, true, memory_order_relaxed); }

HOT uint64_t received_bytes(const MPI_Status* status) {
#ifdef OPEN_MPI
  return status->_ucount;
#else
  int bytes = 0;
  PMPI_Get_count(status, MPI_BYTE, &bytes);
  if (bytes != MPI_UNDEFINED) return (uint64_t)bytes;
  MPI_Count many = 0;
  PMPI_Get_elements_x(status, MPI_BYTE, &many);
  return (uint64_t)many;
#endif
}

void record_send(struct Stream* s, MPI_Comm comm, int destination, int tag, uint64_t bytes) {
  put_transfer(s, RAW_SEND, BITS(comm), peer_code(destination), tag_code(tag), bytes);
}

void record_posted(struct Stream* s, MPI_Comm comm, int source, int tag) {
  put_transfer(s, RAW_RECEIVE, BITS(comm), peer_code(source), tag_code(tag), 0);
}

void record_received(struct Stream* s, MPI_Comm comm, struct Handles status) {
  MPI_Status converted;
  const MPI_Status* seen = status_at(status, 0, &converted);
  put_transfer(s, RAW_RECEIVE, BITS(comm), peer_code(seen->MPI_SOURCE), tag_code(seen->MPI_TAG),
               received_bytes(seen));
}

void record_message(struct Stream* s, struct Handles message) {
  s->next = put_handle(s, begin_item(s, RAW_MESSAGE), BITS(message_at(message)));
}

// Libraries give one handle to all requests that finish at once; the address tells them apart.
void record_request(struct Stream* s, struct Handles request) {
  uint8_t* at = put_handle(s, begin_item(s, RAW_REQUEST), BITS(request_at(request, 0)));
  s->next = put_handle(s, at, request_address(request, 0));
}

void record_started(struct Stream* s, struct Handles requests, int count) {
  for (int i = 0; i < count; ++i) {
    s->next = put_handle(s, begin_item(s, RAW_STARTED), BITS(request_at(requests, i)));
  }
}

// The status of a send holds nothing of use; the converter knows which requests those are.
HOT void put_completed(struct Stream* s, uint64_t request, uint64_t address,
                       struct Handles statuses, int i) {
  if (request == BITS(MPI_REQUEST_NULL)) return;
  MPI_Status converted;
  const MPI_Status* status = status_at(statuses, i, &converted);
  int cancelled = 0;
  if (RARELY(atomic_load_explicit(&cancels, memory_order_relaxed))) {
    PMPI_Test_cancelled(status, &cancelled);
  }
  const uint64_t bytes = received_bytes(status);
  uint8_t* at = put_handle(s, put_handle(s, begin_item(s, RAW_COMPLETED), request), address);
  at = put_number(at, cancelled ? RAW_CANCELLED : peer_code(status->MPI_SOURCE));
  s->next = put_number(put_number(at, tag_code(status->MPI_TAG)), bytes);
}

void record_all_completed(struct Stream* s, struct Handles requests, int count,
                          struct Handles statuses) {
  const uint64_t* remembered = s->requests.data;
  for (int i = 0; i < count; ++i) {
    put_completed(s, remembered[i], request_address(requests, i), statuses, i);
  }
}

void record_some_completed(struct Stream* s, struct Handles requests, int incount, int outcount,
                           const int* indices, struct Handles statuses) {
  const uint64_t* remembered = s->requests.data;
  s->next = put_handle(s, begin_item(s, RAW_AMONG), BITS(requests.first));
  for (int done = 0; done < outcount; ++done) {
    if (indices[done] == MPI_UNDEFINED) continue;
    const int i = indices[done] - first_index(requests.language);
    if (i >= 0 && i < incount) {
      put_completed(s, remembered[i], request_address(requests, i), statuses, done);
    }
  }
}

void record_inspected(struct Stream* s, MPI_Request request, struct Handles status) {
  put_completed(s, BITS(request), 0, status, 0);
}

void record_released(struct Stream* s, struct Handles request) {
  uint8_t* at = put_handle(s, begin_item(s, RAW_REQUEST), *(const uint64_t*)s->requests.data);
  s->next = put_handle(s, at, request_address(request, 0));
}
