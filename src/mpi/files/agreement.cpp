// How a file's errors get their classes, and reach all ranks of a collective.

#include <array>
#include <boost/asio/post.hpp>

#include "core/thread.hpp"
#include "mpi/error_codes.hpp"
#include "mpi/files/open_file.hpp"

namespace halyard::mpi {
namespace {

int class_for_errno(int number) {
  switch (number) {
    case EACCES:
    case EPERM:
      return MPI_ERR_ACCESS;
    case ENOENT:
      return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
      return MPI_ERR_FILE_EXISTS;
    case ENAMETOOLONG:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
    case ESPIPE:
      return MPI_ERR_BAD_FILE;
    case ENOSPC:
      return MPI_ERR_NO_SPACE;
    case EDQUOT:
    case EFBIG:
      return MPI_ERR_QUOTA;
    case EROFS:
      return MPI_ERR_READ_ONLY;
    case EBUSY:
    case ETXTBSY:
      return MPI_ERR_FILE_IN_USE;
    case ENOMEM:
      return MPI_ERR_NO_MEM;
    default:
      return MPI_ERR_IO;
  }
}

}  // namespace

std::optional<Fault> file_fault_of(const FileStep& step) try {
  step();
  return std::nullopt;
} catch (const Fault& fault) {
  return fault;
} catch (const system_error& error) {
  const error_code& code = error.code();
  const bool is_errno = code.category() == boost::system::system_category();
  return Fault{is_errno ? class_for_errno(code.value()) : Fault{code}.error_class, error.what()};
} catch (const std::bad_alloc&) {
  return Fault{MPI_ERR_NO_MEM, "an allocation failed"};
} catch (const std::exception& error) {
  return Fault{MPI_ERR_OTHER, error.what()};
}

void with_file_errors(const FileStep& step) {
  if (const std::optional<Fault> fault = file_fault_of(step)) throw Fault{*fault};
}

void agree_on_outcome(OpenFile& file, FileCall call, const std::optional<Fault>& own,
                      MPI_Count same) {
  Comm& comm = *file.comm;
  const auto number = static_cast<MPI_Count>(call);
  // The maximum gives the lowest rank that has failed, and of the others both extremes.
  constexpr MPI_Count classes = MPI_Count{1} << 16U;
  const MPI_Count failure = own ? ((comm.size - comm.rank) * classes) + own->error_class : 0;
  std::array<MPI_Count, 5> all{failure, number, ~number, same, ~same};
  error_code error;
  comm.native.allreduce(all, max, error);
  if (own) throw Fault{*own};
  check(error);
  if (all[0] != 0) {
    const auto error_class = static_cast<int>(all[0] % classes);
    fail(error_class != MPI_SUCCESS && is_code(error_class) ? error_class : MPI_ERR_IO,
         "the call failed on rank ", comm.size - (all[0] / classes), " of the file");
  }
  if (all[1] != ~all[2]) fail(MPI_ERR_NOT_SAME, "the ranks call different functions of the file");
  if (all[3] != ~all[4]) fail(MPI_ERR_NOT_SAME, "an argument must be the same on all ranks");
}

void run_together(OpenFile& file, FileCall call, const FileStep& step, MPI_Count same) {
  file.await_background();
  agree_on_outcome(file, call, file_fault_of(step), same);
}

void OpenFile::run_in_background(std::function<void()> collective) {
  const std::scoped_lock lock{mutex};
  if (background == nullptr) {
    const BlockedSignals blocked;
    background = std::make_unique<asio::thread_pool>(1);
  }
  // The future must not own the collective, which refers to this file.
  std::promise<void> ended;
  std::shared_future<void> end = ended.get_future();
  asio::post(*background, [run = std::move(collective), ended = std::move(ended)]() mutable {
    std::exchange(run, nullptr)();
    ended.set_value();
  });
  last_in_background = std::move(end);
}

void OpenFile::await_background() {
  std::unique_lock lock{mutex};
  const std::shared_future<void> last = last_in_background;
  lock.unlock();
  if (last.valid()) last.wait();
}

}  // namespace halyard::mpi
