// The collective that makes a window.

#include <bit>
#include <numeric>
#include <utility>

#include "collective/arguments.hpp"
#include "communicator/one_sided/kernel_access.hpp"
#include "communicator/one_sided/window.hpp"
#include "communicator/segment_collective.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator::one_sided {
namespace {

using detail::WindowMemory;

/// The ranks that share a segment have their controls in it, and then their allocated parts.
class WindowMaking final : public SegmentCollective {
 public:
  WindowMaking(const detail::MakeWindowDescriptor& plan, Request& request)
      : SegmentCollective{communicator_of(*plan.target),
                          request,
                          plan.options.timeout,
                          detail::Collective::make_window,
                          {}},
        kind_{plan.kind},
        handle_{static_cast<messaging::Handle*>(plan.target)->weak_from_this()},
        window_{std::make_shared<Window>(
            static_cast<CommunicatorHandle*>(plan.target)->communicator, plan)},
        infos_(static_cast<std::size_t>(call().size),
               {.kind = static_cast<std::uint64_t>(plan.kind),
                .size = plan.size,
                .start = std::bit_cast<std::uintptr_t>(plan.exposed.data()),
                .address = window_->address(),
                .process = own_process_mark()}),
        sharers_{communicator().group().cluster()} {
    if (kind_ >= WindowMemory::shared) {
      sharers_.resize(infos_.size());
      std::iota(sharers_.begin(), sharers_.end(), 0);
    }
    scheduler().resources().adopt(window_);
    gather_first(infos_);
  }

  WindowMaking(const WindowMaking&) = delete;
  WindowMaking& operator=(const WindowMaking&) = delete;
  ~WindowMaking() override {
    if (window_ != nullptr) close_window(take_segment());
  }

 private:
  void close_window(SharedSegment segment) {
    const std::shared_ptr<Window> window = std::move(window_);
    if (segment.data() == nullptr) return window->shut_down();
    std::vector<WindowPart> parts = parts_in(segment);
    window->close_unopened(std::move(parts), std::move(segment));
  }

  [[nodiscard]] bool allocates() const {
    return kind_ != WindowMemory::exposed && kind_ != WindowMemory::attached;
  }

  // All ranks must refuse alike, so this looks at the parts of other hosts too.
  [[nodiscard]] error_code find_fault() const {
    std::uint64_t total = 0;
    for (std::size_t rank = 0; rank < infos_.size(); ++rank) {
      if (infos_[rank].kind != infos_[0].kind) {
        return explained(Error::collective_mismatch,
                         concat("ranks 0 and ", rank, " make different kinds of window"));
      }
      if (infos_[rank].size >= kImpossibleSize - total) {
        return explained(
            Error::out_of_memory,
            concat("rank ", rank, " asks for ", infos_[rank].size, " bytes, which no host has"));
      }
      total += infos_[rank].size;
    }
    return {};
  }

  std::optional<Segment> on_requests() override {
    if (const error_code fault = find_fault()) {
      complete(fault);
      return std::nullopt;
    }
    constexpr std::size_t page = 4096;
    std::size_t end = round_up(sharers_.size() * sizeof(PartControl), page);
    for (const int rank : sharers_) {
      offsets_.push_back(end);
      const std::uint64_t size = allocates() ? infos_[static_cast<std::size_t>(rank)].size : 0;
      end += kind_ == WindowMemory::contiguous ? size : round_up(size, page);
    }
    return Segment{sharers_.front(), end};
  }

  void prepare(const SharedSegment& segment) override {
    for (PartControl& control : std::span{segment.at<PartControl>(0), sharers_.size()}) {
      control.updating.initialise();
      control.copying.initialise();
    }
  }

  [[nodiscard]] std::vector<WindowPart> parts_in(const SharedSegment& segment) const {
    std::vector<WindowPart> parts;
    parts.reserve(infos_.size());
    for (const PartInfo& info : infos_) parts.push_back({info});
    for (std::size_t place = 0; place < sharers_.size(); ++place) {
      WindowPart& part = parts[static_cast<std::size_t>(sharers_[place])];
      part.control = segment.at<PartControl>(place * sizeof(PartControl));
      if (allocates()) {
        part.path = WindowPart::Path::memory;
        // An empty part has an address only as the place between its neighbours.
        if (part.size != 0 || kind_ == WindowMemory::contiguous)
          part.memory = segment.data() + offsets_[place];
      } else if (sharers_[place] == communicator().group().rank()) {
        part.path = WindowPart::Path::memory;
        part.memory = std::bit_cast<std::byte*>(part.start);
      } else if (kind_ == WindowMemory::exposed && kernel_reaches(part.process)) {
        part.path = WindowPart::Path::kernel;
      }
    }
    return parts;
  }

  void on_shared(SharedSegment segment, const error_code& error) override {
    auto handle = handle_.lock();
    if (error || handle == nullptr || window_->is_closed()) {
      close_window(std::move(segment));
      return complete(error ? error : aborted());
    }
    std::vector<WindowPart> parts = parts_in(segment);
    window_->open(std::move(parts), std::move(segment));
    result<DistributedWindow>() = WindowHandle::create(std::move(handle), std::move(window_));
    complete({});
  }

  WindowMemory kind_;
  std::weak_ptr<messaging::Handle> handle_;
  /// Null once it has a handle, or has been closed.
  std::shared_ptr<Window> window_;
  std::vector<PartInfo> infos_;
  std::vector<int> sharers_;
  std::vector<std::size_t> offsets_;
};

}  // namespace
}  // namespace halyard::communicator::one_sided

namespace halyard::detail {

Object* MakeWindowDescriptor::target_of(const Communicator& ranks) {
  return HandleAccess::state_of(ranks);
}

void submit(MakeWindowDescriptor& descriptor, Request& request) {
  communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  if (descriptor.target->engine.is_shut_down()) throw system_error{Error::worker_closed};
  communicator::one_sided::require_host_memory(descriptor.exposed, "a window's memory");
  if (descriptor.kind >= WindowMemory::shared && state.group().local_size() != state.group().size())
    collective::refuse("a shared window needs ranks that are all on one host");
  state.collectives().add(*new communicator::one_sided::WindowMaking{descriptor, request});
}

std::string describe(const MakeWindowDescriptor& /*descriptor*/) { return "making a window"; }

HALYARD_INSTANTIATE(MakeWindowDescriptor);

}  // namespace halyard::detail
