#include "communicator/window.hpp"

#include <utility>

#include "communicator/segment_collective.hpp"
#include "core/text.hpp"
#include "memory/measure.hpp"
#include "messaging/adapters.hpp"

namespace halyard {
namespace communicator {
namespace {

/// Each rank's `AllocationRequest` holds its count of elements and their size.
class Allocation final : public SegmentCollective {
 public:
  Allocation(const detail::AllocateDescriptor& descriptor, Request& request)
      : SegmentCollective{communicator_of(*descriptor.target),
                          request,
                          descriptor.options.timeout,
                          detail::Collective::allocate,
                          {static_cast<std::int64_t>(descriptor.count),
                           static_cast<std::int64_t>(descriptor.element_size)}},
        handle_{static_cast<messaging::Handle*>(descriptor.target)->weak_from_this()} {}

 private:
  std::optional<Segment> on_requests() override {
    offsets_.assign(1, WindowState::parts_start(call().size));
    for (int rank = 0; rank < call().size; ++rank) {
      const auto count = static_cast<std::uint64_t>(asked(rank).first);
      const auto element_size = static_cast<std::uint64_t>(asked(rank).second);
      if (asked(rank).second != asked(0).second) {
        return refuse(Error::collective_mismatch, "rank 0 allocates elements of ", asked(0).second,
                      " bytes, but rank ", rank, " of ", element_size);
      }
      if (count >= (kImpossibleSize - offsets_.back()) / element_size) {
        return refuse(Error::out_of_memory, "rank ", rank, " asks for ", count, " elements of ",
                      element_size, " bytes, which no host has");
      }
      offsets_.push_back(offsets_.back() + (count * element_size));
    }
    return Segment{0, offsets_.back()};
  }

  template <class... Words>
  std::nullopt_t refuse(Error error, const Words&... words) {
    complete(explained(error, concat(words...)));
    return std::nullopt;
  }

  void on_shared(SharedSegment segment, const error_code& error) override {
    auto handle = handle_.lock();
    if (error || handle == nullptr) return complete(error ? error : aborted());
    result<detail::Window>() = detail::HandleAccess::handle_from<detail::Window>(
        std::make_shared<WindowState>(std::move(handle), std::move(segment), std::move(offsets_)));
    complete({});
  }

  std::weak_ptr<messaging::Handle> handle_;
  std::vector<std::size_t> offsets_;
};

}  // namespace
}  // namespace communicator

namespace detail {

using communicator::WindowState;
using messaging::state_of;

void submit(AllocateDescriptor& descriptor, Request& request) {
  communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  if (state.group().local_size() != state.group().size()) {
    throw system_error{Error::bad_argument,
                       "a shared window needs ranks that are all on one host; use split_shared"};
  }
  state.collectives().add(*new communicator::Allocation{descriptor, request});
}

std::string describe(const AllocateDescriptor& /*descriptor*/) { return "allocate"; }

HALYARD_INSTANTIATE(AllocateDescriptor);

MutableView Window::all_bytes() const {
  const auto& window = state_of<WindowState>(state_);
  return window.parts(0, window.communicator().group().size());
}

MutableView Window::local_bytes() const {
  return bytes_of(state_of<WindowState>(state_).communicator().group().rank());
}

MutableView Window::bytes_of(int rank) const {
  const auto& window = state_of<WindowState>(state_);
  require_rank(rank, window.communicator().group().size(), "the part's rank");
  return window.parts(rank, rank + 1);
}

Object* Window::communicator() const {
  return state_ == nullptr ? nullptr : state_of<WindowState>(state_).handle.get();
}

Window::executor_type Window::get_executor() const { return state_of<Object>(state_).executor; }

}  // namespace detail
}  // namespace halyard
