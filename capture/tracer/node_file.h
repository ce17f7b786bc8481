// The file that all ranks of a node append their blocks to.
#ifndef HOPCAST_NODE_FILE_H
#define HOPCAST_NODE_FILE_H

#include <stdbool.h>
#include <stddef.h>

#include "hopcast/native/raw_format.h"

// Functions that return false or NULL leave the reason in errno.

// Call before MPI_Init, so that every rank of the node has signed in when it returns.
bool hopcast_file_open(const char* folder, const char* scratch);

// Whether more ranks signed in for this rank's cores than there are cores.
bool hopcast_cores_are_shared(void);

// A new block, mapped from the file: what is stored in it survives any death of the process.
struct RawBlock* hopcast_file_map_block(size_t size, uint32_t rank, uint32_t thread);

bool hopcast_file_append(const struct RawBlock* block);

// True for one rank of the node only, so that a fault is reported once.
bool hopcast_file_first_to_warn(void);

// The last rank to leave moves the file from the scratch folder, if one was used.
bool hopcast_file_close(void);

const char* hopcast_host_name(void);

#endif
