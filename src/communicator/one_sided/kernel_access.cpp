#include "communicator/one_sided/kernel_access.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <bit>
#include <boost/container/small_vector.hpp>
#include <climits>
#include <ctime>
#include <mutex>
#include <utility>

#include "core/random.hpp"
#include "memory/per_process.hpp"

namespace halyard::communicator::one_sided {
namespace {

struct OwnToken {
  std::uint64_t value = random_token();
};

/// `process_vm_readv` or `process_vm_writev`.
using KernelCopy = decltype(&::process_vm_readv);

/// Returns zero or an `errno`.
int copy_by(KernelCopy copy, const ProcessMark& process, ConstView here,
            std::span<const iovec> there) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): an iovec has no const form
  const iovec local{const_cast<void*>(here.data()), here.size()};
  const ssize_t done =
      copy(static_cast<pid_t>(process.id), &local, 1, there.data(), there.size(), 0);
  if (done < 0) return errno;
  return std::cmp_equal(done, here.size()) ? 0 : EFAULT;
}

iovec token_of(const ProcessMark& process) {
  return {std::bit_cast<void*>(process.token_address), sizeof process.token};
}

bool has_its_token(const ProcessMark& process) {
  std::uint64_t found = 0;
  return copy_by(::process_vm_readv, process, view_of(found), std::array{token_of(process)}) == 0 &&
         found == process.token;
}

// The id of a process that has ended may go to another, but not within a tick of the coarse clock.
bool is_still_its_process(WindowPart& part) {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const std::int64_t now = (time.tv_sec * 1'000'000'000) + time.tv_nsec;
  if (now != part.checked_at && !has_its_token(part.process)) return false;
  part.checked_at = now;
  return true;
}

/// `there` has `size` bytes. Returns zero or an `errno`.
int update_by_kernel(const WindowPart& part, const Update& update, detail::CustomCombine custom,
                     std::span<const iovec> there, std::size_t size, const Operands& operands) {
  const auto read = [&](std::byte* to) {
    return copy_by(::process_vm_readv, part.process, {to, size}, there);
  };
  const auto write = [&](const std::byte* from) {
    return copy_by(::process_vm_writev, part.process, {from, size}, there);
  };
  std::unique_lock updating{part.control->updating, std::defer_lock};
  if (update.is_atomic()) updating.lock();
  if (!update.has_input()) return read(operands.output);
  if (update.verb <= Verb::replace && !update.fetches) return write(operands.input);
  boost::container::small_vector<std::byte, 64> copy(size, boost::container::default_init);
  if (const int error = read(copy.data())) return error;
  const bool stays =
      update.verb == Verb::compare_swap && std::memcmp(copy.data(), operands.expected, size) != 0;
  apply(update, custom, {copy.data(), size}, operands);
  return stays ? 0 : write(copy.data());
}

}  // namespace

ProcessMark own_process_mark() {
  const std::uint64_t& token = per_process<OwnToken>().value;
  return {::getpid(), std::bit_cast<std::uintptr_t>(&token), token};
}

bool kernel_reaches(const ProcessMark& process) {
  return has_its_token(process) && copy_by(::process_vm_writev, process, view_of(process.token),
                                           std::array{token_of(process)}) == 0;
}

error_code access_by_kernel(WindowPart& part, PartControl& own, const Access& access,
                            detail::CustomCombine custom) {
  // An atomic update goes through a copy, which should stay in the cache.
  const std::size_t most = access.update.is_atomic() ? 64U << 10U : 16U << 20U;
  boost::container::small_vector<iovec, 8> there;
  for (RunCursor cursor{access}; !cursor.is_at_end(); there.clear()) {
    const Operands operands = operands_of(access, cursor.position());
    std::size_t size = 0;
    while (!cursor.is_at_end() && there.size() < IOV_MAX &&
           size + access.update.type.size <= most) {
      const Extent run = cursor.take(most - size);
      there.push_back({std::bit_cast<void*>(part.start + run.offset), run.size});
      size += run.size;
    }
    const std::scoped_lock copying{own.copying};
    if (part.control->is_closed) return Error::peer_closed;
    if (!is_still_its_process(part)) return Error::peer_lost;
    const int error =
        update_by_kernel(part, access.update, custom, {there.data(), there.size()}, size, operands);
    if (error == ESRCH) return Error::peer_lost;
    if (error != 0) return {error, boost::system::system_category()};
  }
  return {};
}

}  // namespace halyard::communicator::one_sided
