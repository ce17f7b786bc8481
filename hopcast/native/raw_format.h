// The records that the tracer writes and the converter reads. C, because the tracer is.
//
// Each node has one file, a sequence of page-aligned blocks. The payloads of one thread's blocks,
// in order of `sequence`, form a stream of items: a code, then LEB128 numbers (n), handles (h) and
// strings (s). The items of a call end with RAW_END.
#ifndef HOPCAST_RAW_FORMAT_H
#define HOPCAST_RAW_FORMAT_H

#include <stdint.h>

#define RAW_MAGIC UINT64_C(0x7761722d706f6889)
enum { RAW_VERSION = 1, RAW_ALIGNMENT = 4096 };

enum RawBlockKind { RAW_RECORDS = 1, RAW_PRESENCE };
enum RawStop { RAW_RUNNING, RAW_SIZE_CAP, RAW_TIME_CAP, RAW_WRITE_FAILED, RAW_OUT_OF_MEMORY };

// A block's last eight bytes repeat `process`, so that a torn one can be told from a whole one.
struct RawBlock {
  uint64_t magic;
  uint64_t process;
  uint32_t version;
  uint32_t kind;
  uint32_t size;
  uint32_t used;
  uint32_t rank;
  uint32_t thread;
  uint32_t sequence;
  uint32_t stop;
};

enum RawItem {
  RAW_END = 1,     // n site, n ticks since the previous call ended, n ticks inside this one
  RAW_COMPUTED,    // n ticks of computation before the call, n ticks of work inside it
  RAW_PROCESS,     // n ranks, n ticks in 2^30 ns, n tracer's ticks in a gap, n processor clock?,
                   // n ns since 1970, h world, h self, s host, s executable, s MPI library
  RAW_SITE,        // s function, s action, s style, s module, n offset in the module
  RAW_SEND,        // h communicator, n peer, n tag, n bytes
  RAW_RECEIVE,     // h communicator, n peer, n tag, n bytes
  RAW_COLLECTIVE,  // h communicator or window, n root or target, n bytes in reply, n bytes
  RAW_OUTGOING,    // n peer, n bytes, ... ended by a peer of RAW_NO_PEER
  RAW_INCOMING,    // the same
  RAW_REQUEST,     // h request, h its address
  RAW_MESSAGE,     // h message of a matched probe
  RAW_STARTED,     // h request
  RAW_COMPLETED,   // h request, h its address, n peer, n tag, n bytes
  RAW_AMONG,       // h the array from which the completed requests were picked
  RAW_JOINED,      // h communicator, n RawKinship, n colour, n size, n index, n second group
  RAW_DUPLICATED,  // h communicator or window
  RAW_FOREIGN,     // h communicator that reaches beyond this job
  RAW_TAG,         // n level of MPI_Pcontrol, or which half of an exposure epoch
  RAW_FINALIZED,
  RAW_POLLED  // between failed polls: n ticks dropped though longer than a spin, n ticks kept
};

// Peers and tags are stored plus RAW_FIRST_PEER.
enum RawPeer { RAW_NO_PEER, RAW_ANY, RAW_OWN_ROOT, RAW_CANCELLED, RAW_FIRST_PEER };

// What tells the members of a new communicator that they belong together.
enum RawKinship { RAW_NOT_A_MEMBER, RAW_BY_PARENT_AND_LEADER, RAW_BY_MEMBERS };

// A handle seen lately takes one byte, its slot; any other takes RAW_HANDLE_SLOTS and eight bytes.
enum { RAW_HANDLE_SLOTS = 255 };

static inline unsigned raw_handle_slot(uint64_t handle) {
  return (unsigned)(((handle * UINT64_C(0x9e3779b97f4a7c15)) >> 32U) * RAW_HANDLE_SLOTS >> 32U);
}

#endif
