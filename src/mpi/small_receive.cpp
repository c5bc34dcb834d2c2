#include "mpi/small_receive.hpp"

namespace halyard::mpi {
namespace {

constinit SpinLock spares_lock;
constinit SmallReceive* first_spare = nullptr;

}  // namespace

[[gnu::noinline]] SmallReceive& SmallReceive::make() {
  auto made = std::make_unique<SmallReceive>();
  SmallReceive& request = *made;
  request.handle_ = requests.add(std::move(made));
  return request;
}

MPI_Request SmallReceive::issue(Comm& comm, collective::BareReceive& wanted) {
  std::unique_lock lock{spares_lock};
  SmallReceive* const spare = first_spare;
  if (spare != nullptr) first_spare = spare->next_spare_;
  lock.unlock();
  SmallReceive& request = spare != nullptr ? *spare : make();
  if (request.comm.get() != &comm) [[unlikely]]
    request.comm = comm.shared_from_this();
  request.room_ = wanted.data.size();
  request.completion_.done = false;
  // In place, because a copy would load whole words of fields just stored, which stalls.
  new (&request.started) collective::Started{collective::start_bare(wanted, request.completion_)};
  request.activate();
  return request.handle_;
}

void SmallReceive::drop_spares() {
  std::unique_lock lock{spares_lock};
  const SmallReceive* spare = std::exchange(first_spare, nullptr);
  lock.unlock();
  while (spare != nullptr)
    requests.take_unchecked(std::exchange(spare, spare->next_spare_)->handle_);
}

void SmallReceive::Spares::hand_in() {
  const std::scoped_lock lock{spares_lock};
  last_->next_spare_ = std::exchange(first_spare, first_);
}

}  // namespace halyard::mpi
