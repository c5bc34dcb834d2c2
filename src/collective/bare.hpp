#pragma once

#include <halyard/collective/communicator.hpp>
#include <span>
#include <vector>

// Operations with no executor and no handler, whose owner polls for their ends. They are exported
// for the MPI library alone. Any thread may call these.
namespace halyard::collective {

class BareReceiving;
class Exchange;

struct HALYARD_API BareSend {
  detail::Object* target = nullptr;
  ConstView data;
  int rank = 0;
  int tag = 0;
  Protocol protocol = Protocol::automatic;
};

/// It also takes a message that is too large, of which it drops the end. And as long as nobody
/// waits for it, it outlasts the ranks that could send one.
struct HALYARD_API BareReceive {
  detail::Object* target = nullptr;
  MutableView data;
  int rank = 0;
  int tag = 0;
  bool other_threads_may_send = false;
  bool only_probes = false;
  /// If a probe has this, it takes the message unfetched.
  Message* claimed = nullptr;
};

struct HALYARD_API BareFetch {
  detail::Object* target = nullptr;
  const Message* claimed = nullptr;
  MutablePieces pieces;
};

/// An operation as its owner knows it. The completion may be read only once `is_done`.
struct Started {
  detail::Completion* completion = nullptr;
  Exchange* send = nullptr;
  BareReceiving* receive = nullptr;
  bool is_done = false;
};

// `Request` is a send, a fetch, a collective or a split, whose completion is
// `CompletionOf<Communicator>`.
template <class Request>
HALYARD_API Started start_bare(Request& request, detail::Completion& completion);
template <class Request>
HALYARD_API void run_bare(Request& request, detail::Completion& completion);

HALYARD_API Started start_bare(BareReceive& request, detail::CompletionOf<Status>& completion);
HALYARD_API void run_bare(BareReceive& request, detail::CompletionOf<Status>& completion);

/// Ends with `operation_aborted` unless a message is there.
HALYARD_API void probe_once(BareReceive& request, detail::CompletionOf<Status>& completion);

enum class Until : std::uint8_t { now, any_is_done, all_are_done };

/// Makes progress on the worker of `target`, and notes which operations are done. There must be
/// some to wait for any.
HALYARD_API void advance(detail::Object& target, std::span<Started* const> operations, Until until);

/// Ends a send or a receive with `operation_aborted`, unless it has been matched.
HALYARD_API void withdraw(detail::Object& target, const Started& operation);

HALYARD_API detail::Object* target_of(const Communicator& communicator);

/// Each member's rank in the job.
HALYARD_API std::vector<int> job_ranks_of(const Communicator& communicator);

/// A communicator of `ranks`, who alone call this. They meet by messages on `parent` with `tag`.
HALYARD_API Communicator form_among(Communicator& parent, std::span<const int> ranks, int tag);

HALYARD_API Reduction reduction_by(detail::Kernel kernel, std::shared_ptr<const void> function,
                                   ElementType type, Commutative commutative);

/// Sets `right` to `left op right`. Both are host memory, and the reduction must fit the type.
HALYARD_API void reduce_into(MutableView right, ConstView left, const Reduction& reduction,
                             ElementType type);

/// See `bootstrap::ask_for_abort`.
HALYARD_API void ask_launcher_to_abort(int status);

}  // namespace halyard::collective
