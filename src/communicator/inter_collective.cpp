// A collective between two groups runs as up to three ordinary ones of all their ranks, so it
// fails, and is revoked, as those are.

#include "communicator/inter_collective.hpp"

#include <halyard/memory/buffer.hpp>

#include "collective/arguments.hpp"
#include "communicator/state.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

class InterCollective final : public collective::PendingCollective {
  using Collective = detail::Collective;
  using Descriptor = detail::InterCollectiveDescriptor;
  using Partition = collective::Partition;

 public:
  InterCollective(CommunicatorState& communicator, Descriptor& descriptor, Request& request)
      : PendingCollective{communicator.collectives(), request, descriptor.options.timeout, {}, {}},
        communicator_{communicator},
        whole_{std::move(descriptor)} {}

  void start() {
    if (const error_code error = attempt([&] { set_up_first_call(); })) return complete(error);
    communicator_.collectives().add(*this);
  }

 private:
  struct Ranks {
    [[nodiscard]] bool has(int rank) const { return rank >= first && rank < first + count; }

    int first = 0;
    int count = 0;
  };

  /// What the ranks know of a rooted collective. Each field is reduced to its maximum, so that of
  /// a complement gives the minimum.
  struct Terms {
    /// One more than the rank that says that it is the root.
    std::uint64_t claimed_root = 0;
    std::uint64_t root = 0;
    std::uint64_t complement_of_root = 0;
    std::uint64_t bytes = 0;
    std::uint64_t complement_of_bytes = 0;
    std::uint64_t lower_has_bystander = 0;
    std::uint64_t upper_has_bystander = 0;
  };

  [[nodiscard]] bool is_root() const { return whole_.root == Descriptor::kOwnRoot; }
  [[nodiscard]] bool is_bystander() const { return whole_.root == Descriptor::kBystander; }
  [[nodiscard]] ConstView input() const { return whole_.input.view(); }
  [[nodiscard]] MutableView output() const { return whole_.output.view(); }

  void set_up_first_call() {
    using enum Collective;
    switch (whole_.what) {
      case barrier:
        return set_up(barrier, {}, {}, {});
      case allgather:
      case allgatherv:
        return set_up(alltoallv, input(), output(), {to_each_peer(input()), received_parts()});
      case alltoall:
      case alltoallv:
        return set_up(alltoallv, input(), output(), {sent_parts(), received_parts()});
      case allreduce:
      case reduce_scatter:
      case reduce_scatterv:
        bytes_ = input().size();
        deal_slices();
        signature() = collective::signature_of(
            whole_.what,
            {.pattern = collective::Pattern::allreduce, .bytes = bytes_, .reducer = reducer()});
        return;
      case broadcast:
      case reduce:
      case gather:
      case gatherv:
      case scatter:
      case scatterv:
        return compare_terms();
      default:
        collective::refuse("there is no ", collective::name_of(whole_.what), " between groups");
    }
  }

  // The other ranks of the root's group are given neither the root nor the size, so a rooted
  // collective begins with an allreduce that tells them.
  void compare_terms() {
    if (is_bystander()) {
      (own_.first == 0 ? terms_.lower_has_bystander : terms_.upper_has_bystander) = 1;
    } else {
      if (!is_root()) require_rank(whole_.root, peers_.count, "the root");
      const auto root = static_cast<std::uint64_t>(is_root() ? rank_ : peers_.first + whole_.root);
      const bool is_whole =
          whole_.what == Collective::broadcast || whole_.what == Collective::reduce;
      const std::uint64_t bytes = is_whole ? std::max(input().size(), output().size()) : 0;
      terms_ = {is_root() ? root + 1 : 0, root, ~root, bytes, ~bytes};
    }
    const auto words = elements_of<std::uint64_t>(MutableView{&terms_, sizeof terms_});
    set_up({.what = Collective::allreduce, .input = words, .output = words, .reduction = max});
    next_ = &InterCollective::on_terms;
  }

  void require_same_terms() const {
    const auto boundary = static_cast<std::uint64_t>(std::max(own_.first, peers_.first));
    const std::uint64_t opposite_bystanders =
        terms_.root < boundary ? terms_.upper_has_bystander : terms_.lower_has_bystander;
    const char* const name = collective::name_of(whole_.what);
    if (terms_.root != ~terms_.complement_of_root || terms_.claimed_root != terms_.root + 1 ||
        std::cmp_greater_equal(terms_.root, size_) || opposite_bystanders != 0) {
      throw system_error{Error::collective_mismatch,
                         concat("the two groups do not agree on the root of a ", name)};
    }
    if (terms_.bytes == ~terms_.complement_of_bytes) return;
    throw system_error{Error::collective_mismatch,
                       concat("the ranks give a ", name, " from ", ~terms_.complement_of_bytes,
                              " to ", terms_.bytes, " bytes")};
  }

  void on_terms() {
    require_same_terms();
    root_ = static_cast<int>(terms_.root);
    bytes_ = terms_.bytes;
    using enum Collective;
    if (whole_.what == reduce) return own_.has(root_) ? stand_by_for_slices() : deal_slices();
    if (whole_.what == gather || whole_.what == gatherv)
      return set_up(gatherv, input(), output(), {.output_parts = received_parts()});
    if (whole_.what == scatter || whole_.what == scatterv)
      return set_up(scatterv, input(), output(), {.input_parts = sent_parts()});
    if (is_bystander()) result_ = {MemoryKind::host, bytes_};
    const MutableView data = is_bystander() ? MutableView{result_} : output();
    set_up(broadcast, data, data, {});
  }

  // A reduction has three steps. The ranks of a group deal each other slices of their inputs, each
  // reduces its slice in the order of the ranks, and they send the results to the other group.

  [[nodiscard]] collective::Reducer reducer() const {
    const collective::Reducer made{whole_.reduction, whole_.input.element_type()};
    if (!made) collective::refuse_reduction(made.code(), whole_.input.element_type());
    return made;
  }

  [[nodiscard]] Partition slices_of(Ranks group) const {
    return Partition::shares(bytes_, group.count, whole_.input.element_type().size);
  }

  [[nodiscard]] std::size_t slice_size() const {
    return slices_of(own_).of(rank_ - own_.first).size;
  }

  void deal_slices() {
    const std::size_t all = slice_size() * static_cast<std::size_t>(own_.count);
    slices_ = {MemoryKind::host, all};
    set_up(Collective::alltoallv, input(), slices_,
           {among(own_, slices_of(own_)), among(own_, Partition::even(slice_size(), all))});
    next_ = &InterCollective::on_slices;
  }

  void stand_by_for_slices() {
    set_up(Collective::alltoallv, {}, {}, {among({}, {}), among({}, {})});
    next_ = &InterCollective::gather_slices;
  }

  void gather_slices() {
    set_up(Collective::gatherv, {}, output(), {.output_parts = among(peers_, slices_of(peers_))});
  }

  void on_slices() {
    const MutableView all = slices_;
    const MutableView reduced = all.subview(0, slice_size());
    const collective::Reducer combine = reducer();
    for (std::size_t start = reduced.size(); start < all.size(); start += reduced.size())
      combine(reduced.data(), reduced.data(), all.subview(start).data(), reduced.size());
    if (whole_.what == Collective::reduce) return set_up(Collective::gatherv, reduced, {}, {});
    // A rank does not know how the other group divides a result, so it sends to all of them.
    const bool scatters = whole_.what != Collective::allreduce;
    if (scatters) {
      result_ = {MemoryKind::host, bytes_};
      next_ = &InterCollective::keep_own_part;
    }
    set_up(Collective::alltoallv, reduced, scatters ? MutableView{result_} : output(),
           {to_each_peer(reduced), among(peers_, slices_of(peers_))});
  }

  void keep_own_part() {
    const auto place = static_cast<std::size_t>(rank_ - own_.first);
    const std::size_t offset =
        whole_.what == Collective::reduce_scatter
            ? place * output().size()
            : whole_.lists->input_parts.list()[place].offset * whole_.input.element_type().size;
    copy(output(), ConstView{result_}.subview(offset, output().size()));
  }

  /// A part for each rank of the communicator, which is empty for those outside `group`.
  template <class RangeOf>
  [[nodiscard]] Parts parts_for(Ranks group, RangeOf range_of) const {
    std::vector<std::size_t> sizes;
    std::vector<std::size_t> offsets;
    for (int rank = 0; rank < size_; ++rank) {
      const auto range = group.has(rank) ? range_of(rank - group.first) : collective::ByteRange{};
      sizes.push_back(range.size);
      offsets.push_back(range.offset);
    }
    return {sizes, offsets};
  }

  [[nodiscard]] Parts among(Ranks group, const Partition& partition) const {
    return parts_for(group, [&](int place) { return partition.of(place); });
  }

  [[nodiscard]] Parts to_each_peer(ConstView data) const {
    return parts_for(peers_, [&](int /*place*/) { return collective::ByteRange{0, data.size()}; });
  }

  [[nodiscard]] Parts peers_parts(ConstView data, Parts detail::RankLists::* list) const {
    const auto count = static_cast<std::size_t>(peers_.count);
    if (whole_.lists == nullptr || ((*whole_.lists).*list).list().empty())
      return among(peers_, Partition::even(data.size() / count, data.size()));
    const auto listed = ((*whole_.lists).*list).list();
    if (listed.size() != count) collective::refuse(listed.size(), " parts for ", count, " ranks");
    return among(peers_, Partition::listed(listed, 1, data.size()));
  }

  [[nodiscard]] Parts sent_parts() const {
    return peers_parts(input(), &detail::RankLists::input_parts);
  }
  [[nodiscard]] Parts received_parts() const {
    return peers_parts(output(), &detail::RankLists::output_parts);
  }

  // An empty buffer loses its address, or it might look as if the call were in place.
  void set_up(Collective what, ConstView from, MutableView to, detail::RankLists lists) {
    set_up({.what = what,
            .input = {from.empty() ? ConstView{} : from, {}},
            .output = {to.empty() ? MutableView{} : to, {}},
            .root = what == Collective::alltoallv ? 0 : root_,
            .lists = std::make_shared<detail::RankLists>(std::move(lists))});
  }

  void set_up(detail::CollectiveDescriptor next) {
    step_ = std::move(next);
    call() = {.rank = rank_, .size = size_};
    signature() = collective::ArgumentReader{step_.what, step_, call()}.read();
    signature().what = whole_.what;
    device_.reset();
    if (is_on_device(step_.input.view()) || is_on_device(step_.output.view())) {
      device_ =
          std::make_unique<collective::DeviceBuffers>(step_.input.view(), step_.output.view());
    }
    call().device = device_.get();
    has_call_ = true;
  }

  bool on_call_done() override {
    has_call_ = false;
    const auto next = std::exchange(next_, nullptr);
    const error_code error = next == nullptr ? error_code{} : attempt([&] { (this->*next)(); });
    if (error == Error::collective_mismatch) {
      communicator_.collectives().fail({.error = error});
    } else if (error) {
      communicator_.collectives().fail_for_own(collective::name_of(whole_.what), error);
    } else if (has_call_) {
      return true;
    }
    complete(error);
    return false;
  }

  CommunicatorState& communicator_;
  Descriptor whole_;
  int rank_ = communicator_.group().rank();
  int size_ = communicator_.group().size();
  Ranks peers_{whole_.first_peer, whole_.peers};
  Ranks own_{peers_.first == 0 ? peers_.count : 0, size_ - peers_.count};
  int root_ = 0;
  /// The size of a broadcast, or of a reduction's input.
  std::size_t bytes_ = 0;
  Terms terms_;
  Buffer slices_;
  Buffer result_;

  // The current call points into these two.
  detail::CollectiveDescriptor step_;
  std::unique_ptr<collective::DeviceBuffers> device_;
  bool has_call_ = false;
  /// Follows the current call, and may set up another.
  void (InterCollective::*next_)() = nullptr;
};

}  // namespace
}  // namespace halyard::communicator

namespace halyard::detail {

void submit(InterCollectiveDescriptor& descriptor, Request& request) {
  communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  (new communicator::InterCollective{state, descriptor, request})->start();
}

template void start_polled(InterCollectiveDescriptor&, Request&);
template void submit_and_wait(InterCollectiveDescriptor&, Request&);

}  // namespace halyard::detail
