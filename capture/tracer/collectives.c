#include "capture/tracer/record.h"

static bool is_inter(MPI_Comm comm) {
  int inter = 0;
  PMPI_Comm_test_inter(comm, &inter);
  return inter;
}

static int peer_count(MPI_Comm comm) {
  int size = 0;
  if (is_inter(comm)) {
    PMPI_Comm_remote_size(comm, &size);
  } else {
    PMPI_Comm_size(comm, &size);
  }
  return size;
}

static bool is_root(MPI_Comm comm, int root) {
  int rank = 0;
  PMPI_Comm_rank(comm, &rank);
  return root == MPI_ROOT || (root == rank && !is_inter(comm));
}

static void put_blocks(struct Stream* s, enum RawItem direction, const struct Blocks* blocks,
                       int peers) {
  s->next = begin_item(s, direction);
  for (int peer = 0; peer < peers; ++peer) {
    const uint64_t bytes = block_bytes(blocks, peer);
    if (bytes > 0) put_entry(s, peer, bytes);
  }
  end_list(s);
}

void record_collective(struct Stream* s, MPI_Comm comm, uint64_t bytes) {
  put_transfer(s, RAW_COLLECTIVE, BITS(comm), RAW_NO_PEER, 0, bytes);
}

void record_rooted(struct Stream* s, MPI_Comm comm, int root, MPI_Count root_count,
                   MPI_Datatype root_type, MPI_Count count, MPI_Datatype type) {
  uint64_t bytes = 0;
  if (root != MPI_PROC_NULL) {
    bytes = is_root(comm, root) ? bytes_of(root_count, root_type) : bytes_of(count, type);
  }
  put_transfer(s, RAW_COLLECTIVE, BITS(comm), peer_code(root), 0, bytes);
}

void record_rooted_v(struct Stream* s, MPI_Comm comm, int root, enum RawItem root_direction,
                     struct Blocks root_blocks, MPI_Count count, MPI_Datatype type) {
  record_rooted(s, comm, root, 0, MPI_BYTE, count, type);
  if (is_root(comm, root)) put_blocks(s, root_direction, &root_blocks, peer_count(comm));
}

// Only between two groups can the blocks sent differ from those received.
void record_blocks(struct Stream* s, MPI_Comm comm, MPI_Count send_count, MPI_Datatype send_type,
                   MPI_Count count, MPI_Datatype type) {
  record_collective(s, comm,
                    is_inter(comm) ? bytes_of(send_count, send_type) : bytes_of(count, type));
}

void record_allgatherv(struct Stream* s, MPI_Comm comm, MPI_Count send_count,
                       MPI_Datatype send_type, struct Blocks blocks) {
  record_collective(s, comm, is_inter(comm) ? bytes_of(send_count, send_type) : 0);
  put_blocks(s, RAW_INCOMING, &blocks, peer_count(comm));
}

void record_reduce_scatter(struct Stream* s, MPI_Comm comm, struct Blocks blocks) {
  int rank = 0;
  int size = 0;
  PMPI_Comm_rank(comm, &rank);
  PMPI_Comm_size(comm, &size);
  if (is_inter(comm)) {
    record_collective(s, comm, block_bytes(&blocks, rank));
  } else {
    record_collective(s, comm, 0);
    put_blocks(s, RAW_INCOMING, &blocks, size);
  }
}

void record_alltoallv(struct Stream* s, MPI_Comm comm, struct Blocks outgoing,
                      struct Blocks incoming) {
  const int peers = peer_count(comm);
  record_collective(s, comm, 0);
  put_blocks(s, RAW_OUTGOING, &outgoing, peers);
  put_blocks(s, RAW_INCOMING, &incoming, peers);
}

struct Neighbours {
  int in_degree;
  int out_degree;
  int* sources;
  int* destinations;
};

// The lists are in the order of the collective's blocks, and live in the stream's scratch memory.
static struct Neighbours find_neighbours(struct Stream* s, MPI_Comm comm) {
  int topology = MPI_UNDEFINED;
  int rank = 0;
  int weighted = 0;
  struct Neighbours found = {0, 0, NULL, NULL};
  PMPI_Topo_test(comm, &topology);
  PMPI_Comm_rank(comm, &rank);
  if (topology == MPI_CART) {
    PMPI_Cartdim_get(comm, &found.in_degree);
    found.out_degree = found.in_degree *= 2;
  } else if (topology == MPI_GRAPH) {
    PMPI_Graph_neighbors_count(comm, rank, &found.in_degree);
    found.out_degree = found.in_degree;
  } else {
    PMPI_Dist_graph_neighbors_count(comm, &found.in_degree, &found.out_degree, &weighted);
  }
  const size_t degrees = (size_t)found.in_degree + (size_t)found.out_degree;
  if (!reserve(&s->requests, (2 * degrees + 1) * sizeof(int))) return (struct Neighbours){0};
  found.sources = found.destinations = s->requests.data;
  if (topology == MPI_CART) {
    for (int i = 0; i < found.in_degree; i += 2) {
      PMPI_Cart_shift(comm, i / 2, 1, &found.sources[i], &found.sources[i + 1]);
    }
  } else if (topology == MPI_GRAPH) {
    PMPI_Graph_neighbors(comm, rank, found.in_degree, found.sources);
  } else {
    found.destinations += found.in_degree;
    PMPI_Dist_graph_neighbors(comm, found.in_degree, found.sources, found.sources + degrees,
                              found.out_degree, found.destinations, found.destinations + degrees);
  }
  return found;
}

static void put_neighbours(struct Stream* s, enum RawItem direction, const struct Blocks* blocks,
                           const int* peers, int count) {
  s->next = begin_item(s, direction);
  for (int i = 0; i < count; ++i) {
    if (peers[i] != MPI_PROC_NULL) put_entry(s, peers[i], block_bytes(blocks, i));
  }
  end_list(s);
}

void record_neighbours(struct Stream* s, MPI_Comm comm, struct Blocks outgoing,
                       struct Blocks incoming) {
  const struct Neighbours found = find_neighbours(s, comm);
  record_collective(s, comm, 0);
  put_neighbours(s, RAW_OUTGOING, &outgoing, found.destinations, found.out_degree);
  put_neighbours(s, RAW_INCOMING, &incoming, found.sources, found.in_degree);
}
