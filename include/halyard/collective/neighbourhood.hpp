#pragma once

#include <halyard/collective/communicator.hpp>
#include <memory>
#include <vector>

namespace halyard {
namespace detail {

struct Neighbours {
  std::vector<int> sources{};
  std::vector<int> destinations{};
};

template <class T>
using CachedVector = std::vector<T, BlockAllocator<T>>;

struct HALYARD_API NeighbourExchangeDescriptor {
  using Result = void;
  static constexpr bool kIsCollective = true;
  static constexpr bool kHasEffects = true;

  /// The communicator.
  Object* target = nullptr;
  std::shared_ptr<const Neighbours> neighbours{};
  int tag = 0;
  /// One for each destination.
  CachedVector<ConstView> inputs{};
  /// One for each source.
  CachedVector<MutableView> outputs{};
  Options options{};
  /// Why the caller's buffers could not be divided. The operation ends with it.
  error_code refusal{};
};

HALYARD_DESCRIPTOR(NeighbourExchangeDescriptor);
void submit_held(NeighbourExchangeDescriptor& descriptor, Request& request);

}  // namespace detail

/// The ranks of a communicator that this rank receives from and sends to, as in a halo exchange.
/// Copies are handles to the same lists, and each also holds a handle to the communicator.
///
/// **Rules for its operations**
/// - Neighbours: a rank may be listed several times, and may be this rank. The `n`th part that is
///   sent to a rank becomes that rank's `n`th part from this one. A part for `null_rank` is neither
///   read nor written.
/// - Order: neighbours must start the exchanges of one communicator and tag in the same order. Any
///   number may be pending. They run beside each other and beside the other collectives, may
///   complete in any order, and never match a tagged message.
/// - Buffers: input and output may be one buffer, but no part that is written may overlap another.
/// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`. So a failed
///   exchange fails the communicator's collectives, and a failed collective its exchanges. A part
///   whose sender gives it another size is a `collective_mismatch`.
class HALYARD_API Neighbourhood {
 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Neighbourhood() = default;

  /// Involves no other rank. Throws `bad_argument` for an invalid rank or a negative tag.
  Neighbourhood(Communicator communicator, std::vector<int> sources, std::vector<int> destinations,
                int tag = 0);

  [[nodiscard]] const std::vector<int>& sources() const;
  [[nodiscard]] const std::vector<int>& destinations() const;

  /// Sends `input` to every destination. Part `i` of `output` gets the input of source `i`.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `Neighbourhood`.
  HALYARD_OPERATION(async_allgather, void, allgather, (ConstElements input, MutableElements output),
                    exchange(Input::whole, input, nullptr, output, nullptr, options))

  /// Like `async_allgather`, but `output_parts` gives each source's place and size.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `Neighbourhood`.
  HALYARD_OPERATION(async_allgatherv, void, allgatherv,
                    (ConstElements input, MutableElements output, const Parts& output_parts),
                    exchange(Input::whole, input, nullptr, output, &output_parts, options))

  /// Sends part `i` of `input` to destination `i`, and receives part `i` of `output` from source
  /// `i`. Each buffer is divided equally.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `Neighbourhood`.
  HALYARD_OPERATION(async_alltoall, void, alltoall, (ConstElements input, MutableElements output),
                    exchange(Input::divided, input, nullptr, output, nullptr, options))

  /// Like `async_alltoall`, but `input_parts` and `output_parts` give each part's place and size.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules in `Neighbourhood`.
  HALYARD_OPERATION(async_alltoallv, void, alltoallv,
                    (ConstElements input, const Parts& input_parts, MutableElements output,
                     const Parts& output_parts),
                    exchange(Input::divided, input, &input_parts, output, &output_parts, options))

  [[nodiscard]] executor_type get_executor() const { return communicator_.get_executor(); }

  /// False for an empty handle.
  explicit operator bool() const { return neighbours_ != nullptr; }

 private:
  enum class Input : bool { whole, divided };

  /// Null stands for equal parts.
  [[nodiscard]] detail::NeighbourExchangeDescriptor exchange(Input use, ConstElements input,
                                                             const Parts* input_parts,
                                                             MutableElements output,
                                                             const Parts* output_parts,
                                                             const Options& options) const;

  Communicator communicator_;
  std::shared_ptr<const detail::Neighbours> neighbours_;
  int tag_ = 0;
};

}  // namespace halyard
