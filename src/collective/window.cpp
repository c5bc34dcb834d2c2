#include "collective/window.hpp"

#include <utility>

#include "collective/arguments.hpp"
#include "collective/operations.hpp"
#include "collective/sharing.hpp"
#include "core/text.hpp"
#include "memory/measure.hpp"

namespace halyard {
namespace collective {
namespace {

/// A wish is a count and the size of an element.
class Allocation final : public Sharing {
 public:
  Allocation(const detail::AllocateRequest& request, detail::Completion& completion)
      : Sharing{group_of(*request.target),
                completion,
                request.options.timeout,
                detail::Collective::allocate,
                {static_cast<std::int64_t>(request.count),
                 static_cast<std::int64_t>(request.element_size)}},
        communicator_{static_cast<messaging::Handle*>(request.target)->weak_from_this()} {}

 private:
  std::optional<Segment> on_wishes(const std::vector<Wish>& wishes) override {
    offsets_.assign(1, WindowState::parts_start(call().size));
    for (int rank = 0; const Wish& wish : wishes) {
      const auto count = static_cast<std::uint64_t>(wish.first);
      const auto element_size = static_cast<std::uint64_t>(wish.second);
      if (wish.second != wishes.front().second) {
        return refuse(Error::collective_mismatch, "rank 0 allocates elements of ",
                      wishes.front().second, " bytes, but rank ", rank, " of ", element_size);
      }
      if (count >= (kImpossibleSize - offsets_.back()) / element_size) {
        return refuse(Error::out_of_memory, "rank ", rank, " asks for ", count, " elements of ",
                      element_size, " bytes, which no host has");
      }
      offsets_.push_back(offsets_.back() + (count * element_size));
      ++rank;
    }
    return Segment{0, offsets_.back()};
  }

  template <class... Words>
  std::nullopt_t refuse(Error error, const Words&... words) {
    complete(explained(error, concat(words...)));
    return std::nullopt;
  }

  void on_shared(SharedSegment segment, const error_code& trouble) override {
    auto communicator = communicator_.lock();
    if (trouble || communicator == nullptr) return complete(trouble ? trouble : aborted());
    result<detail::Window>() =
        detail::Access::handle_from<detail::Window>(std::make_shared<WindowState>(
            std::move(communicator), std::move(segment), std::move(offsets_)));
    complete({});
  }

  std::weak_ptr<messaging::Handle> communicator_;
  std::vector<std::size_t> offsets_;
};

}  // namespace

void begin(detail::AllocateRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  if (group.roster().local_size() != group.roster().size()) {
    throw system_error{Error::bad_argument,
                       "a shared window needs ranks that are all on one host; use split_shared"};
  }
  group.collectives().add(*new Allocation{request, completion});
}

}  // namespace collective

namespace detail {

using collective::WindowState;
using messaging::state_of;

MutableView Window::all_bytes() const {
  const auto& window = state_of<WindowState>(state_);
  return window.parts(0, window.group().roster().size());
}

MutableView Window::local_bytes() const {
  return bytes_of(state_of<WindowState>(state_).group().roster().rank());
}

MutableView Window::bytes_of(int rank) const {
  const auto& window = state_of<WindowState>(state_);
  collective::require_rank(rank, window.group().roster().size(), "the part's rank");
  return window.parts(rank, rank + 1);
}

Object* Window::communicator() const {
  return state_ == nullptr ? nullptr : state_of<WindowState>(state_).communicator.get();
}

Window::executor_type Window::get_executor() const { return state_of<Object>(state_).executor; }

}  // namespace detail
}  // namespace halyard
