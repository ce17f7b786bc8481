// The arguments of each DUMPI record, in the order of the records' labels. All are big-endian.
//
//   b h i q   an integer of 1, 2, 4 or 8 bytes     c n   a communicator that is used, or made
//   B H I     an array of those, after its length  S     statuses, if the record has them
//   C J D     an array of B, of I, or of C         {xy}  present only if arguments x and y are
//   equal
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace hopcast::dumpi {

inline constexpr std::uint64_t kMagic = 0xffaadd44554d5049;

// A record's second field says what it holds.
inline constexpr std::uint8_t kHasStatuses = 0x03;
inline constexpr std::uint8_t kHasProcessorTime = 0x04;
inline constexpr std::uint8_t kHasWallTime = 0x08;
inline constexpr std::uint8_t kHasThread = 0x40;
inline constexpr std::uint8_t kHasCounters = 0x80;

inline constexpr std::int64_t kByte = 5;
inline constexpr std::int64_t kLongDouble = 15;
inline constexpr std::int64_t kNullCommunicator = 1;
inline constexpr std::int64_t kWorld = 2;
inline constexpr std::int64_t kSelf = 3;
inline constexpr std::int64_t kFirstCommunicator = 4;
inline constexpr std::int64_t kFirstRequest = 2;
inline constexpr std::int64_t kAnySource = -1;  // and any tag

struct Layout {
  std::string_view name;
  std::string_view arguments;
};

// clang-format off
inline constexpr std::array<Layout, 293> kLayouts{{
    {"Send", "ihiic"}, {"Recv", "ihiicS"}, {"Get_count", "Shi"}, {"Bsend", "ihiic"},
    {"Ssend", "ihiic"}, {"Rsend", "ihiic"}, {"Buffer_attach", "i"}, {"Buffer_detach", "i"},
    {"Isend", "ihiici"}, {"Ibsend", "ihiici"}, {"Issend", "ihiici"}, {"Irsend", "ihiici"},
    {"Irecv", "ihiici"}, {"Wait", "iS"}, {"Test", "iiS"}, {"Request_free", "i"},
    {"Waitany", "iIiS"}, {"Testany", "iIiiS"}, {"Waitall", "iIS"}, {"Testall", "iIiS"},
    {"Waitsome", "iIiIS"}, {"Testsome", "iIiIS"}, {"Iprobe", "iiciS"}, {"Probe", "iicS"},
    {"Cancel", "i"}, {"Test_cancelled", "Si"}, {"Send_init", "ihiici"}, {"Bsend_init", "ihiici"},
    {"Ssend_init", "ihiici"}, {"Rsend_init", "ihiici"}, {"Recv_init", "ihiici"}, {"Start", "i"},
    {"Startall", "iI"}, {"Sendrecv", "ihiiihiicS"}, {"Sendrecv_replace", "ihiiiicS"},
    {"Type_contiguous", "ihh"}, {"Type_vector", "iiihh"}, {"Type_hvector", "iiihh"},
    {"Type_indexed", "iIIhh"}, {"Type_hindexed", "iIIhh"}, {"Type_struct", "iIIHh"},
    {"Address", "i"}, {"Type_extent", "hi"}, {"Type_size", "hi"}, {"Type_lb", "hi"},
    {"Type_ub", "hi"}, {"Type_commit", "h"}, {"Type_free", "h"}, {"Get_elements", "Shi"},
    {"Pack", "ihiiic"}, {"Unpack", "iiiihc"}, {"Pack_size", "ihci"}, {"Barrier", "c"},
    {"Bcast", "ihic"}, {"Gather", "iihic{03ih}"}, {"Gatherv", "iiihic{04II}h"},
    {"Scatter", "iihic{03ih}"}, {"Scatterv", "iihihic{05II}"}, {"Allgather", "ihihc"},
    {"Allgatherv", "iihIIhc"}, {"Alltoall", "ihihc"}, {"Alltoallv", "iIIhIIhc"},
    {"Reduce", "ihbic"}, {"Op_create", "ib"}, {"Op_free", "b"}, {"Allreduce", "ihbc"},
    {"Reduce_scatter", "iIhbc"}, {"Scan", "ihbc"}, {"Group_size", "hi"}, {"Group_rank", "hi"},
    {"Group_translate_ranks", "hiIhI"}, {"Group_compare", "hhb"}, {"Comm_group", "ch"},
    {"Group_union", "hhh"}, {"Group_intersection", "hhh"}, {"Group_difference", "hhh"},
    {"Group_incl", "hiIh"}, {"Group_excl", "hiIh"}, {"Group_range_incl", "hiJh"},
    {"Group_range_excl", "hiJh"}, {"Group_free", "h"}, {"Comm_size", "ci"}, {"Comm_rank", "ci"},
    {"Comm_compare", "ccb"}, {"Comm_dup", "cn"}, {"Comm_create", "chn"}, {"Comm_split", "ciin"},
    {"Comm_free", "h"}, {"Comm_test_inter", "ci"}, {"Comm_remote_size", "ci"},
    {"Comm_remote_group", "ch"}, {"Intercomm_create", "cihiin"}, {"Intercomm_merge", "cin"},
    {"Keyval_create", "h"}, {"Keyval_free", "h"}, {"Attr_put", "ci"}, {"Attr_get", "cii"},
    {"Attr_delete", "ci"}, {"Topo_test", "cb"}, {"Cart_create", "ciIIin"}, {"Dims_create", "iiII"},
    {"Graph_create", "iciIIin"}, {"Graphdims_get", "cii"}, {"Graph_get", "iiciiII"},
    {"Cartdim_get", "ci"}, {"Cart_get", "iciIII"}, {"Cart_rank", "icIi"}, {"Cart_coords", "iciiI"},
    {"Graph_neighbors_count", "cii"}, {"Graph_neighbors", "iciiI"}, {"Cart_shift", "ciiii"},
    {"Cart_sub", "icIn"}, {"Cart_map", "ciIIi"}, {"Graph_map", "iciIIi"},
    {"Get_processor_name", "Bi"}, {"Get_version", "ii"}, {"Errhandler_create", "h"},
    {"Errhandler_set", "ch"}, {"Errhandler_get", "ch"}, {"Errhandler_free", "h"},
    {"Error_string", "iBi"}, {"Error_class", "ii"}, {"Wtime", ""}, {"Wtick", ""}, {"Init", "C"},
    {"Finalize", ""}, {"Initialized", "i"}, {"Abort", "ci"}, {"Pcontrol", ""}, {"Close_port", "B"},
    {"Comm_accept", "Bhicn"}, {"Comm_connect", "Bhicn"}, {"Comm_disconnect", "h"},
    {"Comm_get_parent", "n"}, {"Comm_join", "in"}, {"Comm_spawn", "iicn{01BCihI}"},
    {"Comm_spawn_multiple", "iiicn{12iCDIHI}"}, {"Lookup_name", "BhB"}, {"Open_port", "hB"},
    {"Publish_name", "BhB"}, {"Unpublish_name", "BhB"}, {"Accumulate", "ihiiihbh"},
    {"Get", "ihiiihh"}, {"Put", "ihiiihh"}, {"Win_complete", "h"}, {"Win_create", "iihch"},
    {"Win_fence", "bh"}, {"Win_free", "h"}, {"Win_get_group", "hh"}, {"Win_lock", "bibh"},
    {"Win_post", "hbh"}, {"Win_start", "hbh"}, {"Win_test", "hi"}, {"Win_unlock", "ih"},
    {"Win_wait", "h"}, {"Alltoallw", "iIIHIIHc"}, {"Exscan", "ihbc"}, {"Add_error_class", "i"},
    {"Add_error_code", "ii"}, {"Add_error_string", "iB"}, {"Comm_call_errhandler", "ci"},
    {"Comm_create_keyval", "h"}, {"Comm_delete_attr", "ch"}, {"Comm_free_keyval", "h"},
    {"Comm_get_attr", "chi"}, {"Comm_get_name", "cBi"}, {"Comm_set_attr", "ch"},
    {"Comm_set_name", "cB"}, {"File_call_errhandler", "hi"}, {"Grequest_complete", "i"},
    {"Grequest_start", "i"}, {"Init_thread", "Cbb"}, {"Is_thread_main", "i"},
    {"Query_thread", "b"}, {"Status_set_cancelled", "Si"}, {"Status_set_elements", "Shi"},
    {"Type_create_keyval", "h"}, {"Type_delete_attr", "hh"}, {"Type_dup", "hh"},
    {"Type_free_keyval", "h"}, {"Type_get_attr", "hhi"}, {"Type_get_contents", "iiihiiiIIH"},
    {"Type_get_envelope", "hiiib"}, {"Type_get_name", "hBi"}, {"Type_set_attr", "hh"},
    {"Type_set_name", "hB"}, {"Type_match_size", "bih"}, {"Win_call_errhandler", "hi"},
    {"Win_create_keyval", "h"}, {"Win_delete_attr", "hh"}, {"Win_free_keyval", "h"},
    {"Win_get_attr", "hhi"}, {"Win_get_name", "hBi"}, {"Win_set_attr", "hh"},
    {"Win_set_name", "hB"}, {"Alloc_mem", "ih"}, {"Comm_create_errhandler", "h"},
    {"Comm_get_errhandler", "ch"}, {"Comm_set_errhandler", "ch"}, {"File_create_errhandler", "h"},
    {"File_get_errhandler", "hh"}, {"File_set_errhandler", "hh"}, {"Finalized", "i"},
    {"Free_mem", ""}, {"Get_address", "i"}, {"Info_create", "h"}, {"Info_delete", "hB"},
    {"Info_dup", "hh"}, {"Info_free", "h"}, {"Info_get", "hBiBi"}, {"Info_get_nkeys", "hi"},
    {"Info_get_nthkey", "hiB"}, {"Info_get_valuelen", "hBii"}, {"Info_set", "hBB"},
    {"Pack_external", "Bihiii"}, {"Pack_external_size", "Bihi"}, {"Request_get_status", "iiS"},
    {"Type_create_darray", "iiiIBIIbhh"}, {"Type_create_hindexed", "iIIhh"},
    {"Type_create_hvector", "iiihh"}, {"Type_create_indexed_block", "iiIhh"},
    {"Type_create_resized", "hiih"}, {"Type_create_struct", "iIIHh"},
    {"Type_create_subarray", "iIIIbhh"}, {"Type_get_extent", "hii"},
    {"Type_get_true_extent", "hii"}, {"Unpack_external", "Biiiih"}, {"Win_create_errhandler", "h"},
    {"Win_get_errhandler", "hh"}, {"Win_set_errhandler", "hh"}, {"File_open", "cBbhh"},
    {"File_close", "h"}, {"File_delete", "Bh"}, {"File_set_size", "hq"},
    {"File_preallocate", "hq"}, {"File_get_size", "hq"}, {"File_get_group", "hh"},
    {"File_get_amode", "hb"}, {"File_set_info", "hh"}, {"File_get_info", "hh"},
    {"File_set_view", "hqhhBh"}, {"File_get_view", "hqhhB"}, {"File_read_at", "hqihS"},
    {"File_read_at_all", "hqihS"}, {"File_write_at", "hqihS"}, {"File_write_at_all", "hqihS"},
    {"File_iread_at", "hqihi"}, {"File_iwrite_at", "hqihi"}, {"File_read", "hihS"},
    {"File_read_all", "hihS"}, {"File_write", "hihS"}, {"File_write_all", "hihS"},
    {"File_iread", "hihi"}, {"File_iwrite", "hihi"}, {"File_seek", "hqb"},
    {"File_get_position", "hq"}, {"File_get_byte_offset", "hqq"}, {"File_read_shared", "hihS"},
    {"File_write_shared", "hihS"}, {"File_iread_shared", "hihi"}, {"File_iwrite_shared", "hihi"},
    {"File_read_ordered", "hihS"}, {"File_write_ordered", "hihS"}, {"File_seek_shared", "hqb"},
    {"File_get_position_shared", "hq"}, {"File_read_at_all_begin", "hqih"},
    {"File_read_at_all_end", "hS"}, {"File_write_at_all_begin", "hqih"},
    {"File_write_at_all_end", "hS"}, {"File_read_all_begin", "hih"}, {"File_read_all_end", "hS"},
    {"File_write_all_begin", "hih"}, {"File_write_all_end", "hS"},
    {"File_read_ordered_begin", "hih"}, {"File_read_ordered_end", "hS"},
    {"File_write_ordered_begin", "hih"}, {"File_write_ordered_end", "hS"},
    {"File_get_type_extent", "hhi"}, {"Register_datarep", "B"}, {"File_set_atomicity", "hi"},
    {"File_get_atomicity", "hi"}, {"File_sync", "h"}, {"IO_Test", "iiS"}, {"IO_Wait", "iS"},
    {"IO_Testall", "iIiS"}, {"IO_Waitall", "iIS"}, {"IO_Testany", "iIiiS"}, {"IO_Waitany", "iIiS"},
    {"IO_Waitsome", "iIiIS"}, {"IO_Testsome", "iIiIS"}, {"ALL_FUNCTIONS", ""},
    {"Function_enter", "q"}, {"Function_exit", "q"},
}};
// clang-format on

inline constexpr std::uint16_t kEndOfStream = kLayouts.size();

// kEndOfStream for a function that DUMPI does not have.
constexpr std::uint16_t label(std::string_view name) {
  return std::ranges::find(kLayouts, name, &Layout::name) - kLayouts.begin();
}

}  // namespace hopcast::dumpi
