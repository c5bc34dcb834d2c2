#include "storage/shared_pointer.hpp"

#include <fcntl.h>

#include <array>

#include "core/random.hpp"
#include "core/text.hpp"

namespace halyard::storage {
namespace {

std::int64_t sum_of_positions(std::int64_t one, std::int64_t other) {
  std::int64_t total = 0;
  if (__builtin_add_overflow(one, other, &total))
    throw system_error{EOVERFLOW, boost::system::system_category(), "the shared file pointer"};
  return total;
}

}  // namespace

SharedPointer::SharedPointer(Communicator ranks, const std::string& beside, std::int64_t position)
    : ranks_{std::move(ranks)}, base_{position} {
  if (ranks_.size() == 1) return;
  if (ranks_.local_size() == ranks_.size()) {
    window_ = SharedWindow<std::int64_t>::allocate(ranks_, 1);
    window_.atomic(ranks_.rank(), 0) = 0;
    window_.fence();
  } else {
    std::uint64_t token = random_token();
    ranks_.broadcast(token, 0);
    counter_path_ = concat(beside.substr(0, beside.rfind('/') + 1), ".halyard-", std::hex, token);
  }
  seek(position);
}

std::int64_t SharedPointer::add_to_counter(std::int64_t size) {
  if (window_) return window_.atomic(0, 0).fetch_add(size);
  if (counter_path_.empty()) return own_share_;
  if (!counter_file_) counter_file_.emplace(counter_path_, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  std::int64_t value = 0;
  const Run place{0, sizeof value};
  auto* const bytes = reinterpret_cast<std::byte*>(&value);
  const PosixFile::Lock lock{*counter_file_, place, Direction::write};
  std::ignore = counter_file_->read(place, bytes);  // A new file is empty.
  const std::int64_t before = std::exchange(value, sum_of_positions(value, size));
  if (size != 0) counter_file_->write(place, bytes);
  return before;
}

std::int64_t SharedPointer::take(std::int64_t size) {
  const std::scoped_lock lock{mutex_};
  const std::int64_t before = add_to_counter(size);
  own_share_ = sum_of_positions(own_share_, size);
  return sum_of_positions(base_, before);
}

std::int64_t SharedPointer::take_in_order(std::int64_t size) {
  using Shares = std::array<std::int64_t, 2>;
  const std::scoped_lock lock{mutex_};
  const Shares own{own_share_, size};
  std::vector<Shares> all(ranks_.size());
  ranks_.allgather(std::span{&own, 1}, all);
  std::int64_t own_base = base_;
  all_shares_ = 0;
  for (int rank = 0; const auto& [share, its_size] : all) {
    if (rank++ == ranks_.rank()) own_base = base_;
    all_shares_ = sum_of_positions(all_shares_, share);
    base_ = sum_of_positions(base_, its_size);
  }
  return sum_of_positions(own_base, all_shares_);
}

std::int64_t SharedPointer::settled() { return take_in_order(0); }

void SharedPointer::seek(std::int64_t position) {
  const std::scoped_lock lock{mutex_};
  ranks_.broadcast(position, 0);
  base_ = sum_of_positions(position, -all_shares_);
}

void SharedPointer::remove_counter() const {
  if (!counter_path_.empty() && counter_file_) ::unlink(counter_path_.c_str());
}

}  // namespace halyard::storage
