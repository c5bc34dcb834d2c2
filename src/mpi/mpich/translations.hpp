#pragma once

#include <boost/preprocessor/punctuation/remove_parens.hpp>
#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

#include "mpi/mpich/callbacks.hpp"
#include "mpi/mpich/queries.hpp"

// `translation::NAME` translates MPI_NAME, and its large-count form too.
namespace halyard::mpi::mpich {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
namespace by_types {
#define HALYARD_MPICH_BY_TYPES(Result, name, types) using name = With<>;
#define HALYARD_MPICH_LEAVE_OUT(name, types)
HALYARD_MPI_SUPPORTED(HALYARD_MPICH_BY_TYPES, HALYARD_MPICH_LEAVE_OUT)
HALYARD_MPI_UNSUPPORTED(HALYARD_MPICH_BY_TYPES, HALYARD_MPICH_LEAVE_OUT)
}  // namespace by_types

// The assertion refuses a name that is not in the table of functions.
#define HALYARD_MPICH_NAME(unused, Translation, name) \
  static_assert(!std::is_void_v<by_types::name>);     \
  using name = BOOST_PP_REMOVE_PARENS(Translation);
#define HALYARD_TRANSLATE(Translation, ...) \
  BOOST_PP_SEQ_FOR_EACH(HALYARD_MPICH_NAME, Translation, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))
// NOLINTEND(bugprone-macro-parentheses)

/// Lists the functions for which the types of the parameters do not tell enough.
namespace translation {

using namespace by_types;  // A name that is declared below hides the one there.

using _ = Usual;
using R = One<Rank>;
using T = One<Tag>;
using E = One<Code>;
template <const auto& table>
using Named = One<Number<table>>;
using ThreadLevel = Named<kThreadLevels>;
using Assertion = One<Flags<kAssertions>>;
/// As many as the first argument says.
using Counted = Array<argument<0>>;
template <std::size_t length>
using Ranks = Array<argument<length>, Rank>;
template <const auto& table>
using PerDimension = Array<argument<2>, Number<table>>;

/// The combiner is the last argument, and the large-count form has one more before it.
struct GetEnvelope {
  static int call(auto get, auto... arguments) {
    using Combiner = Named<kCombiners>;
    return std::conditional_t<sizeof...(arguments) == 5, With<_, _, _, _, Combiner>,
                              With<_, _, _, _, _, Combiner>>::call(get, arguments...);
  }
};

// clang-format off
// Messages
HALYARD_TRANSLATE((With<_, _, _, R, T>), Send, Ssend, Rsend, Bsend, Recv, Isend, Issend, Irsend,
  Ibsend, Irecv, Send_init, Ssend_init, Rsend_init, Bsend_init, Recv_init)
HALYARD_TRANSLATE((With<_, _, _, R, T, _, _, _, R, T>), Sendrecv, Isendrecv)
HALYARD_TRANSLATE((With<_, _, _, R, T, R, T>), Sendrecv_replace, Isendrecv_replace)
HALYARD_TRANSLATE((With<_, _, _, _, R, T>), Psend_init, Precv_init)
HALYARD_TRANSLATE((With<R, T>), Probe, Iprobe, Mprobe, Improbe)
HALYARD_TRANSLATE((With<Detached>), Buffer_detach)
HALYARD_TRANSLATE((With<_, Detached>), Comm_detach_buffer, Session_detach_buffer)

// Requests and statuses
HALYARD_TRANSLATE((With<_, Counted>), Waitany, Testany, Request_get_status_any, Startall)
HALYARD_TRANSLATE((With<_, Counted, Counted>), Waitall)
HALYARD_TRANSLATE((With<_, Counted, _, Counted>), Testall, Request_get_status_all)
HALYARD_TRANSLATE((With<_, Counted, _, _, Counted>), Waitsome, Testsome, Request_get_status_some)
HALYARD_TRANSLATE((StartRequest), Grequest_start)
HALYARD_TRANSLATE((With<_, R>), Status_set_source)
HALYARD_TRANSLATE((With<_, T>), Status_set_tag)
HALYARD_TRANSLATE((With<_, E>), Status_set_error)

// Collectives
HALYARD_TRANSLATE((With<_, _, _, R>), Bcast, Ibcast, Bcast_init)
HALYARD_TRANSLATE((With<_, _, _, _, _, R>), Reduce, Ireduce, Reduce_init)
HALYARD_TRANSLATE((With<_, _, _, _, _, _, R>), Gather, Igather, Gather_init, Scatter, Iscatter,
  Scatter_init)
HALYARD_TRANSLATE((With<_, _, _, _, _, _, _, R>), Gatherv, Igatherv, Gatherv_init, Scatterv,
  Iscatterv, Scatterv_init)
HALYARD_TRANSLATE((With<_, _, _, Array<peers_sent_to>, _, _, _, Array<peers>>), Alltoallw,
  Ialltoallw, Alltoallw_init)
HALYARD_TRANSLATE((With<_, _, _, Array<destinations>, _, _, _, Array<sources>>), Neighbor_alltoallw,
  Ineighbor_alltoallw, Neighbor_alltoallw_init)
HALYARD_TRANSLATE((CreateOperation), Op_create)

// Communicators, groups and topologies
HALYARD_TRANSLATE((With<_, _, Named<kComparisons>>), Comm_compare, Group_compare)
HALYARD_TRANSLATE((With<_, Named<kSplitTypes>>), Comm_split_type)
HALYARD_TRANSLATE((With<_, _, Ranks<1>, _, Ranks<1>>), Group_translate_ranks)
HALYARD_TRANSLATE((GetPort), Open_port, Lookup_name)
HALYARD_TRANSLATE((With<_, Named<kTopologies>>), Topo_test)
HALYARD_TRANSLATE((With<_, _, _, R, R>), Cart_shift)
HALYARD_TRANSLATE((With<_, _, _, _, _, Weights>), Dist_graph_create)
HALYARD_TRANSLATE((With<_, _, Ranks<1>, Weights, _, Ranks<4>, Weights>), Dist_graph_create_adjacent,
  Dist_graph_neighbors)
// Halyard refuses to spawn, and reads no info object.
HALYARD_TRANSLATE((With<_, _, _, _, Opaque>), Comm_spawn_multiple)

// Datatypes
HALYARD_TRANSLATE((With<_, _, _, Counted>), Type_create_struct)
HALYARD_TRANSLATE((With<_, _, _, _, Named<kOrders>>), Type_create_subarray)
HALYARD_TRANSLATE((With<_, _, _, _, PerDimension<kDistributions>, PerDimension<kBlockSizes>, _,
  Named<kOrders>>), Type_create_darray)
HALYARD_TRANSLATE((GetEnvelope), Type_get_envelope)
HALYARD_TRANSLATE((GetContents), Type_get_contents)
HALYARD_TRANSLATE((With<Named<kTypeClasses>>), Type_match_size)
HALYARD_TRANSLATE((With<Opaque>), Get_address)

// Windows
HALYARD_TRANSLATE((With<_, _, _, R>), Put, Get, Accumulate, Rput, Rget, Raccumulate)
HALYARD_TRANSLATE((With<_, _, _, _, _, _, R>), Get_accumulate, Rget_accumulate)
HALYARD_TRANSLATE((With<_, _, _, R>), Fetch_and_op)
HALYARD_TRANSLATE((With<_, _, _, _, R>), Compare_and_swap)
HALYARD_TRANSLATE((With<R>), Win_unlock, Win_flush, Win_flush_local)
HALYARD_TRANSLATE((With<_, R>), Win_shared_query)
HALYARD_TRANSLATE((With<Assertion>), Win_fence, Win_lock_all)
HALYARD_TRANSLATE((With<_, Assertion>), Win_post, Win_start)
HALYARD_TRANSLATE((With<Named<kLockTypes>, R, Assertion>), Win_lock)

// Files
HALYARD_TRANSLATE((With<_, _, One<Flags<kFileModes>>>), File_open)
HALYARD_TRANSLATE((With<_, One<Flags<kFileModes>>>), File_get_amode)
HALYARD_TRANSLATE((With<_, _, Named<kSeekOrigins>>), File_seek, File_seek_shared)
HALYARD_TRANSLATE((With<_, One<Displacement>>), File_set_view)
HALYARD_TRANSLATE((RegisterRepresentation), Register_datarep)

// Attributes
HALYARD_TRANSLATE((CreateKey<MPI_Comm>), Comm_create_keyval, Keyval_create)
HALYARD_TRANSLATE((CreateKey<MPI_Datatype>), Type_create_keyval)
HALYARD_TRANSLATE((CreateKey<MPI_Win>), Win_create_keyval)
HALYARD_TRANSLATE((With<One<Key>>), Comm_free_keyval, Type_free_keyval, Win_free_keyval,
  Keyval_free)
HALYARD_TRANSLATE((With<_, One<Key>, Opaque>), Comm_set_attr, Type_set_attr, Win_set_attr, Attr_put)
HALYARD_TRANSLATE((GetAttribute), Comm_get_attr, Type_get_attr, Win_get_attr, Attr_get)
HALYARD_TRANSLATE((With<_, One<Key>>), Comm_delete_attr, Type_delete_attr, Win_delete_attr,
  Attr_delete)

// Errors
HALYARD_TRANSLATE((CreateHandler<MPI_Comm>), Comm_create_errhandler)
HALYARD_TRANSLATE((CreateHandler<MPI_File>), File_create_errhandler)
HALYARD_TRANSLATE((CreateHandler<MPI_Session>), Session_create_errhandler)
HALYARD_TRANSLATE((CreateHandler<MPI_Win>), Win_create_errhandler)
HALYARD_TRANSLATE((With<_, E>), Comm_call_errhandler, File_call_errhandler, Session_call_errhandler,
  Win_call_errhandler)
HALYARD_TRANSLATE((With<E>), Error_string, Add_error_class, Add_error_string, Remove_error_class,
  Remove_error_code, Remove_error_string)
HALYARD_TRANSLATE((With<E, E>), Add_error_code)
HALYARD_TRANSLATE((GetErrorClass), Error_class)

// The environment
HALYARD_TRANSLATE((With<_, _, ThreadLevel, ThreadLevel>), Init_thread)
HALYARD_TRANSLATE((With<ThreadLevel, ThreadLevel>), T_init_thread)
HALYARD_TRANSLATE((With<ThreadLevel>), Query_thread)
HALYARD_TRANSLATE((GetAbiVersion), Abi_get_version)
HALYARD_TRANSLATE((Cast), Comm_toint, Errhandler_toint, File_toint, Group_toint, Info_toint,
  Message_toint, Op_toint, Request_toint, Session_toint, Type_toint, Win_toint)
HALYARD_TRANSLATE((Cast), Comm_fromint, Errhandler_fromint, File_fromint, Group_fromint,
  Info_fromint, Message_fromint, Op_fromint, Request_fromint, Session_fromint, Type_fromint,
  Win_fromint)
// clang-format on

}  // namespace translation
}  // namespace halyard::mpi::mpich
