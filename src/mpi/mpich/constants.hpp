#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>

#include "mpi/datatypes/for_mpich.hpp"

// The constants that differ between the standard ABI ("ours") and MPICH's ("theirs"). A test
// compares each pair of a name and a number here with MPICH's header.
namespace halyard::mpi::mpich {

struct Constant {
  constexpr Constant() = default;
  constexpr Constant(std::int64_t our_value, std::int64_t their_value)
      : ours{static_cast<int>(our_value)}, theirs{static_cast<int>(their_value)} {}

  int ours = 0;
  int theirs = 0;
};

// A handle is a cast to a pointer, which no constant expression may have. These make it a number.
#define MPI_Comm int
#define MPI_Datatype int
#define MPI_Errhandler int
#define MPI_Group int
#define MPI_Info int
#define MPI_Message int
#define MPI_Op int
#define MPI_Request int
#define MPI_Session int
#define MPI_Win int

// clang-format off
inline constexpr auto kComms = std::to_array<Constant>({
  {MPI_COMM_NULL, 0x04000000}, {MPI_COMM_WORLD, 0x44000000}, {MPI_COMM_SELF, 0x44000001}});
inline constexpr auto kErrhandlers = std::to_array<Constant>({
  {MPI_ERRHANDLER_NULL, 0x14000000}, {MPI_ERRORS_ARE_FATAL, 0x54000000},
  {MPI_ERRORS_ABORT, 0x54000003}, {MPI_ERRORS_RETURN, 0x54000001}});
inline constexpr auto kGroups = std::to_array<Constant>({
  {MPI_GROUP_NULL, 0x08000000}, {MPI_GROUP_EMPTY, 0x48000000}});
inline constexpr auto kInfos = std::to_array<Constant>({
  {MPI_INFO_NULL, 0x1c000000}, {MPI_INFO_ENV, 0x5c000001}});
inline constexpr auto kMessages = std::to_array<Constant>({
  {MPI_MESSAGE_NULL, 0x2c000000}, {MPI_MESSAGE_NO_PROC, 0x6c000000}});
inline constexpr auto kRequests = std::to_array<Constant>({
  {MPI_REQUEST_NULL, 0x2c000000}});
inline constexpr auto kSessions = std::to_array<Constant>({
  {MPI_SESSION_NULL, 0x38000000}});
inline constexpr auto kWindows = std::to_array<Constant>({
  {MPI_WIN_NULL, 0x20000000}});
inline constexpr auto kOperations = std::to_array<Constant>({
  {MPI_OP_NULL, 0x18000000}, {MPI_SUM, 0x58000003}, {MPI_MIN, 0x58000002}, {MPI_MAX, 0x58000001},
  {MPI_PROD, 0x58000004}, {MPI_BAND, 0x58000006}, {MPI_BOR, 0x58000008}, {MPI_BXOR, 0x5800000a},
  {MPI_LAND, 0x58000005}, {MPI_LOR, 0x58000007}, {MPI_LXOR, 0x58000009}, {MPI_MINLOC, 0x5800000b},
  {MPI_MAXLOC, 0x5800000c}, {MPI_REPLACE, 0x5800000d}, {MPI_NO_OP, 0x5800000e}});
inline constexpr auto kDatatypes = std::to_array<Constant>({
  {MPI_DATATYPE_NULL, 0x0c000000}, {MPI_AINT, 0x4c000843}, {MPI_COUNT, 0x4c000845},
  {MPI_OFFSET, 0x4c000844}, {MPI_PACKED, 0x4c00010f}, {MPI_SHORT, 0x4c000203},
  {MPI_INT, 0x4c000405}, {MPI_LONG, 0x4c000807}, {MPI_LONG_LONG, 0x4c000809},
  {MPI_UNSIGNED_SHORT, 0x4c000204}, {MPI_UNSIGNED, 0x4c000406}, {MPI_UNSIGNED_LONG, 0x4c000808},
  {MPI_UNSIGNED_LONG_LONG, 0x4c000819}, {MPI_FLOAT, 0x4c00040a},
  {MPI_C_FLOAT_COMPLEX, 0x4c000840}, {MPI_CXX_FLOAT_COMPLEX, 0x4c000834},
  {MPI_DOUBLE, 0x4c00080b}, {MPI_C_DOUBLE_COMPLEX, 0x4c001041},
  {MPI_CXX_DOUBLE_COMPLEX, 0x4c001035}, {MPI_LOGICAL, 0x4c00041d}, {MPI_INTEGER, 0x4c00041b},
  {MPI_REAL, 0x4c00041c}, {MPI_COMPLEX, 0x4c00081e}, {MPI_DOUBLE_PRECISION, 0x4c00081f},
  {MPI_DOUBLE_COMPLEX, 0x4c001022}, {MPI_CHARACTER, 0x4c00011a}, {MPI_LONG_DOUBLE, 0x4c00100c},
  {MPI_C_LONG_DOUBLE_COMPLEX, 0x4c002042}, {MPI_CXX_LONG_DOUBLE_COMPLEX, 0x4c002036},
  {MPI_FLOAT_INT, 0x8c000000}, {MPI_DOUBLE_INT, 0x8c000001}, {MPI_LONG_INT, 0x8c000002},
  {MPI_2INT, 0x4c000816}, {MPI_SHORT_INT, 0x8c000003}, {MPI_LONG_DOUBLE_INT, 0x8c000004},
  {MPI_2REAL, 0x4c000821}, {MPI_2DOUBLE_PRECISION, 0x4c001023}, {MPI_2INTEGER, 0x4c000820},
  {MPI_C_BOOL, 0x4c00013f}, {MPI_CXX_BOOL, 0x4c000133}, {MPI_WCHAR, 0x4c00040e},
  {MPI_INT8_T, 0x4c000137}, {MPI_UINT8_T, 0x4c00013b}, {MPI_CHAR, 0x4c000101},
  {MPI_SIGNED_CHAR, 0x4c000118}, {MPI_UNSIGNED_CHAR, 0x4c000102}, {MPI_BYTE, 0x4c00010d},
  {MPI_INT16_T, 0x4c000238}, {MPI_UINT16_T, 0x4c00023c}, {MPI_INT32_T, 0x4c000439},
  {MPI_UINT32_T, 0x4c00043d}, {MPI_INT64_T, 0x4c00083a}, {MPI_UINT64_T, 0x4c00083e},
  {MPI_LOGICAL1, 0x4c000147}, {MPI_INTEGER1, 0x4c00012d}, {MPI_LOGICAL2, 0x4c000248},
  {MPI_INTEGER2, 0x4c00022f}, {MPI_REAL2, 0x4c000226}, {MPI_LOGICAL4, 0x4c000449},
  {MPI_INTEGER4, 0x4c000430}, {MPI_REAL4, 0x4c000427}, {MPI_COMPLEX4, 0x4c00042e},
  {MPI_LOGICAL8, 0x4c00084a}, {MPI_INTEGER8, 0x4c000831}, {MPI_REAL8, 0x4c000829},
  {MPI_COMPLEX8, 0x4c000828}, {MPI_LOGICAL16, 0x4c00104b}, {MPI_INTEGER16, 0x4c001032},
  {MPI_REAL16, 0x4c00102b}, {MPI_COMPLEX16, 0x4c00102a}, {MPI_COMPLEX32, 0x4c00202c},
  {kFloat16Handle, 0x4c000246}, {kBFloat16Handle, 0x4c00024c}});
// Two of theirs are one of ours. A death comes back as the first, which programs for ULFM expect.
inline constexpr auto kErrors = std::to_array<Constant>({
  {MPIX_ERR_PROC_FAILED, 101}, {MPIX_ERR_PROC_FAILED_PENDING, 102}, {MPIX_ERR_REVOKED, 103},
  {MPI_ERR_BUFFER, 1}, {MPI_ERR_COUNT, 2}, {MPI_ERR_TYPE, 3}, {MPI_ERR_TAG, 4}, {MPI_ERR_COMM, 5},
  {MPI_ERR_RANK, 6}, {MPI_ERR_REQUEST, 19}, {MPI_ERR_ROOT, 7}, {MPI_ERR_GROUP, 8},
  {MPI_ERR_OP, 9}, {MPI_ERR_TOPOLOGY, 10}, {MPI_ERR_DIMS, 11}, {MPI_ERR_ARG, 12},
  {MPI_ERR_UNKNOWN, 13}, {MPI_ERR_TRUNCATE, 14}, {MPI_ERR_OTHER, 15}, {MPI_ERR_INTERN, 16},
  {MPI_ERR_PENDING, 18}, {MPI_ERR_IN_STATUS, 17}, {MPI_ERR_ACCESS, 20}, {MPI_ERR_AMODE, 21},
  {MPI_ERR_ASSERT, 53}, {MPI_ERR_BAD_FILE, 22}, {MPI_ERR_BASE, 46}, {MPI_ERR_CONVERSION, 23},
  {MPI_ERR_DISP, 52}, {MPI_ERR_DUP_DATAREP, 24}, {MPI_ERR_FILE_EXISTS, 25},
  {MPI_ERR_FILE_IN_USE, 26}, {MPI_ERR_FILE, 27}, {MPI_ERR_INFO_KEY, 29}, {MPI_ERR_INFO_NOKEY, 31},
  {MPI_ERR_INFO_VALUE, 30}, {MPI_ERR_INFO, 28}, {MPI_ERR_IO, 32}, {MPI_ERR_KEYVAL, 48},
  {MPI_ERR_LOCKTYPE, 47}, {MPI_ERR_NAME, 33}, {MPI_ERR_NO_MEM, 34}, {MPI_ERR_NOT_SAME, 35},
  {MPI_ERR_NO_SPACE, 36}, {MPI_ERR_NO_SUCH_FILE, 37}, {MPI_ERR_PORT, 38}, {MPI_ERR_QUOTA, 39},
  {MPI_ERR_READ_ONLY, 40}, {MPI_ERR_RMA_ATTACH, 56}, {MPI_ERR_RMA_CONFLICT, 49},
  {MPI_ERR_RMA_RANGE, 55}, {MPI_ERR_RMA_SHARED, 57}, {MPI_ERR_RMA_SYNC, 50},
  {MPI_ERR_SERVICE, 41}, {MPI_ERR_SIZE, 51}, {MPI_ERR_SPAWN, 42},
  {MPI_ERR_UNSUPPORTED_DATAREP, 43}, {MPI_ERR_UNSUPPORTED_OPERATION, 44}, {MPI_ERR_WIN, 45},
  {MPI_ERR_RMA_FLAVOR, 58}, {MPI_ERR_PROC_ABORTED, 76}, {MPI_ERR_VALUE_TOO_LARGE, 77},
  {MPI_ERR_SESSION, 75}, {MPI_ERR_ERRHANDLER, 80}, {MPI_ERR_ABI, 81}, {MPI_T_ERR_CANNOT_INIT, 61},
  {MPI_T_ERR_NOT_ACCESSIBLE, 79}, {MPI_T_ERR_NOT_INITIALIZED, 60}, {MPI_T_ERR_NOT_SUPPORTED, 78},
  {MPI_T_ERR_MEMORY, 59}, {MPI_T_ERR_INVALID, 74}, {MPI_T_ERR_INVALID_INDEX, 62},
  {MPI_T_ERR_INVALID_ITEM, 63}, {MPI_T_ERR_INVALID_SESSION, 67}, {MPI_T_ERR_INVALID_HANDLE, 64},
  {MPI_T_ERR_INVALID_NAME, 73}, {MPI_T_ERR_OUT_OF_HANDLES, 65}, {MPI_T_ERR_OUT_OF_SESSIONS, 66},
  {MPI_T_ERR_CVAR_SET_NOT_NOW, 68}, {MPI_T_ERR_CVAR_SET_NEVER, 69}, {MPI_T_ERR_PVAR_NO_WRITE, 71},
  {MPI_T_ERR_PVAR_NO_STARTSTOP, 70}, {MPI_T_ERR_PVAR_NO_ATOMIC, 72}});
inline constexpr Constant kLastCode{MPI_ERR_LASTCODE, 0x3fffffff};
inline constexpr auto kRanks = std::to_array<Constant>({
  {MPI_ANY_SOURCE, -2}, {MPI_PROC_NULL, -1}, {MPI_ROOT, -3}});
inline constexpr auto kTags = std::to_array<Constant>({
  {MPI_ANY_TAG, -1}});
inline constexpr auto kThreadLevels = std::to_array<Constant>({
  {MPI_THREAD_SINGLE, 0}, {MPI_THREAD_FUNNELED, 1}, {MPI_THREAD_SERIALIZED, 2},
  {MPI_THREAD_MULTIPLE, 3}});
inline constexpr auto kComparisons = std::to_array<Constant>({
  {MPI_IDENT, 0}, {MPI_CONGRUENT, 1}, {MPI_SIMILAR, 2}, {MPI_UNEQUAL, 3}});
inline constexpr auto kTopologies = std::to_array<Constant>({
  {MPI_CART, 2}, {MPI_GRAPH, 1}, {MPI_DIST_GRAPH, 3}});
inline constexpr auto kSplitTypes = std::to_array<Constant>({
  {MPI_COMM_TYPE_SHARED, 1}, {MPI_COMM_TYPE_HW_UNGUIDED, 3}, {MPI_COMM_TYPE_HW_GUIDED, 2},
  {MPI_COMM_TYPE_RESOURCE_GUIDED, 4}});
inline constexpr auto kKeys = std::to_array<Constant>({
  {MPI_KEYVAL_INVALID, 0x24000000}, {MPI_TAG_UB, 0x64400001}, {MPI_IO, 0x64400005},
  {MPI_HOST, 0x64400003}, {MPI_WTIME_IS_GLOBAL, 0x64400007}, {MPI_APPNUM, 0x6440000d},
  {MPI_LASTUSEDCODE, 0x6440000b}, {MPI_UNIVERSE_SIZE, 0x64400009}, {MPI_WIN_BASE, 0x66000001},
  {MPI_WIN_DISP_UNIT, 0x66000005}, {MPI_WIN_SIZE, 0x66000003},
  {MPI_WIN_CREATE_FLAVOR, 0x66000007}, {MPI_WIN_MODEL, 0x66000009}});
inline constexpr auto kOrders = std::to_array<Constant>({
  {MPI_ORDER_C, 56}, {MPI_ORDER_FORTRAN, 57}});
inline constexpr auto kDistributions = std::to_array<Constant>({
  {MPI_DISTRIBUTE_NONE, 123}, {MPI_DISTRIBUTE_BLOCK, 121}, {MPI_DISTRIBUTE_CYCLIC, 122}});
inline constexpr auto kBlockSizes = std::to_array<Constant>({
  {MPI_DISTRIBUTE_DFLT_DARG, -49767}, {kBlocksOf19, 19}});
inline constexpr auto kCombiners = std::to_array<Constant>({
  {MPI_COMBINER_NAMED, 1}, {MPI_COMBINER_DUP, 2}, {MPI_COMBINER_CONTIGUOUS, 3},
  {MPI_COMBINER_VECTOR, 4}, {MPI_COMBINER_HVECTOR, 6}, {MPI_COMBINER_INDEXED, 7},
  {MPI_COMBINER_HINDEXED, 9}, {MPI_COMBINER_INDEXED_BLOCK, 10}, {MPI_COMBINER_HINDEXED_BLOCK, 19},
  {MPI_COMBINER_STRUCT, 12}, {MPI_COMBINER_SUBARRAY, 13}, {MPI_COMBINER_DARRAY, 14},
  {MPI_COMBINER_F90_REAL, 15}, {MPI_COMBINER_F90_COMPLEX, 16}, {MPI_COMBINER_F90_INTEGER, 17},
  {MPI_COMBINER_RESIZED, 18}, {MPI_COMBINER_VALUE_INDEX, 20}});
inline constexpr auto kTypeClasses = std::to_array<Constant>({
  {MPI_TYPECLASS_INTEGER, 2}, {MPI_TYPECLASS_REAL, 1}, {MPI_TYPECLASS_COMPLEX, 3}});
inline constexpr auto kAssertions = std::to_array<Constant>({
  {MPI_MODE_NOCHECK, 1024}, {MPI_MODE_NOPRECEDE, 8192}, {MPI_MODE_NOPUT, 4096},
  {MPI_MODE_NOSTORE, 2048}, {MPI_MODE_NOSUCCEED, 16384}});
inline constexpr auto kLockTypes = std::to_array<Constant>({
  {MPI_LOCK_EXCLUSIVE, 234}, {MPI_LOCK_SHARED, 235}});
inline constexpr auto kWindowTraits = std::to_array<Constant>({
  {MPI_WIN_FLAVOR_CREATE, 1}, {MPI_WIN_FLAVOR_ALLOCATE, 2}, {MPI_WIN_FLAVOR_DYNAMIC, 3},
  {MPI_WIN_FLAVOR_SHARED, 4}, {MPI_WIN_UNIFIED, 2}, {MPI_WIN_SEPARATE, 1}});
inline constexpr auto kFileModes = std::to_array<Constant>({
  {MPI_MODE_APPEND, 128}, {MPI_MODE_CREATE, 1}, {MPI_MODE_DELETE_ON_CLOSE, 16},
  {MPI_MODE_EXCL, 64}, {MPI_MODE_RDONLY, 2}, {MPI_MODE_RDWR, 8}, {MPI_MODE_SEQUENTIAL, 256},
  {MPI_MODE_UNIQUE_OPEN, 32}, {MPI_MODE_WRONLY, 4}});
inline constexpr auto kSeekOrigins = std::to_array<Constant>({
  {MPI_SEEK_CUR, 602}, {MPI_SEEK_END, 604}, {MPI_SEEK_SET, 600}});
inline constexpr auto kDisplacements = std::to_array<Constant>({
  {MPI_DISPLACEMENT_CURRENT, -54278278}});
inline constexpr Constant kPortLength{MPI_MAX_PORT_NAME, 256};
// clang-format on

#undef MPI_Comm
#undef MPI_Datatype
#undef MPI_Errhandler
#undef MPI_Group
#undef MPI_Info
#undef MPI_Message
#undef MPI_Op
#undef MPI_Request
#undef MPI_Session
#undef MPI_Win

}  // namespace halyard::mpi::mpich
