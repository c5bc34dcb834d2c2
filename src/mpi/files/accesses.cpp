// The functions that read and write files, in all their forms.

#include "mpi/entry.hpp"
#include "mpi/files/transfer.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/messages/status.hpp"

namespace halyard::mpi {
namespace {

enum class FileStart : std::uint8_t { offset, own_pointer, shared_pointer };

/// What a function's name says of its access.
struct AccessKind {
  [[nodiscard]] constexpr FileCall call() const {
    const bool reads = direction == storage::Direction::read;
    if (start == FileStart::shared_pointer)
      return reads ? FileCall::read_ordered : FileCall::write_ordered;
    return reads ? FileCall::read_all : FileCall::write_all;
  }

  storage::Direction direction;
  FileStart start;
  bool is_collective;
};

struct AccessArguments {
  MPI_Offset offset;
  const void* buffer;
  MPI_Count count;
  MPI_Datatype type;
};

/// An access that keeps its first fault, because it must still take part in its collectives.
class FileAccess {
 public:
  FileAccess(std::shared_ptr<OpenFile> file, AccessKind kind, const AccessArguments& given,
             std::optional<Fault> refusal = {})
      : file_{std::move(file)}, kind_{kind}, fault_{std::move(refusal)} {
    if (fault_) return;
    fault_ = file_fault_of([&] {
      transfer_ = std::make_unique<FileTransfer>(*file_, kind.direction, given.buffer, given.count,
                                                 given.type);
      if (kind.start == FileStart::offset) return transfer_->place_at_offset(given.offset);
      if (kind.start == FileStart::own_pointer) return transfer_->place_at_own_pointer();
      if (!kind.is_collective) transfer_->place_at_shared_pointer();
    });
  }

  [[nodiscard]] OpenFile& file() const { return *file_; }
  [[nodiscard]] const std::optional<Fault>& fault() const { return fault_; }

  void run() {
    if (kind_.is_collective) {
      fault_ = file_fault_of([&] { run_collective(); });
    } else if (!fault_) {
      fault_ = file_fault_of([&] { transfer_->run_alone(); });
    }
  }

  void finish(MPI_Status* status) {
    if (!fault_) fault_ = file_fault_of([&] { transfer_->finish(status); });
    if (!fault_) return;
    describe(status);
    fault_->culprit = file_->as_culprit();
    throw Fault{*fault_};
  }

 private:
  void run_collective() {
    agree_on_outcome(*file_, kind_.call(), fault_);
    agree_on_outcome(*file_, kind_.call(), file_fault_of([&] {
      if (kind_.start != FileStart::shared_pointer) return transfer_->run_with_others();
      transfer_->place_in_order();
      transfer_->run_alone();
    }));
  }

  std::shared_ptr<OpenFile> file_;
  AccessKind kind_;
  std::optional<Fault> fault_;
  std::unique_ptr<FileTransfer> transfer_;
};

void access_and_wait(FileAccess access, AccessKind kind, MPI_Status* status) {
  if (kind.is_collective) access.file().await_background();
  access.run();
  access.finish(status);
}

class FileRequest final : public Request {
 public:
  explicit FileRequest(FileAccess access)
      : Request{*access.file().comm, request_}, access_{std::move(access)} {
    request_.waiter = detail::Request::Waiter::poller;
    is_active = true;
  }

  void run_now() {
    access_.run();
    request_.done = true;
  }

  void run_in_background() {
    access_.file().run_in_background([this, &target = *comm->target] {
      access_.run();
      detail::complete(target, request_);
    });
  }

  // A read may have a copy to unpack.
  [[nodiscard]] FinalizePolicy finalize_policy() const override {
    return FinalizePolicy::packed_receive;
  }

 private:
  void finish(MPI_Status* status) override { access_.finish(status); }

  FileAccess access_;
  detail::Request request_;
};

// An independent access is made at once: it waits for no other rank, and mostly ends in the cache.
void start_access(AccessKind kind, MPI_File handle, const AccessArguments& given,
                  MPI_Request* made) {
  const auto file = file_of(handle);
  FileAccess access{file, kind, given, file_fault_of([&] { at(made) = MPI_REQUEST_NULL; })};
  if (const std::optional<Fault> refusal = access.fault()) {
    // The other ranks learn of it when they come.
    if (kind.is_collective) {
      file->run_in_background([&open = *file, kind, refusal] {
        std::ignore = file_fault_of([&] { agree_on_outcome(open, kind.call(), refusal); });
      });
    }
    throw Fault{*refusal};
  }
  auto& request = *new FileRequest{std::move(access)};
  std::unique_ptr<Request> owner{&request};
  MPI_Request added = add_request(owner);
  try {
    kind.is_collective ? request.run_in_background() : request.run_now();
  } catch (...) {
    delete_requests(std::array<Request*, 1>{&request});
    throw;
  }
  at(made) = added;
}

void access_file(AccessKind kind, MPI_File handle, const AccessArguments& given,
                 MPI_Status* status) {
  access_and_wait({file_of(handle), kind, given}, kind, status);
}

// The standard lets the first half of a split collective do all of it.
void begin_split(AccessKind kind, MPI_File handle, const AccessArguments& given) {
  const auto file = file_of(handle);
  const std::optional<Fault> refusal = file_fault_of([&] {
    const std::scoped_lock lock{file->mutex};
    if (file->split) fail(MPI_ERR_IO, "the file's last split collective has not been ended");
  });
  MPI_Status status{};
  access_and_wait({file, kind, given, refusal}, kind, &status);
  const std::scoped_lock lock{file->mutex};
  file->split = {kind.call(), status};
}

template <AccessKind kind>
void end_split(MPI_File handle, const void* /*buffer*/, MPI_Status* status) {
  const auto file = file_of(handle);
  const std::scoped_lock lock{file->mutex};
  if (!file->split || file->split->first != kind.call())
    fail(MPI_ERR_IO, "no such split collective of the file has begun");
  describe(status, MPI_ANY_SOURCE, MPI_ANY_TAG, size_in(file->split->second));
  file->split.reset();
}

/// An MPI function that passes its arguments to `form`. Those of `last` follow the datatype.
template <auto form, AccessKind kind>
constexpr auto file_function = [] {
  if constexpr (kind.start == FileStart::offset) {
    return
        [](MPI_File file, MPI_Offset offset, const void* buffer, MPI_Count count, MPI_Datatype type,
           auto... last) { form(kind, file, {offset, buffer, count, type}, last...); };
  } else {
    return [](MPI_File file, const void* buffer, MPI_Count count, MPI_Datatype type, auto... last) {
      form(kind, file, {0, buffer, count, type}, last...);
    };
  }
}();

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define HALYARD_MPI_ACCESS_KIND(verb, start, is_collective) \
  AccessKind { storage::Direction::verb, FileStart::start, is_collective }
#define HALYARD_MPI_ACCESS(name, form, ...) \
  constexpr auto name = file_function<form, HALYARD_MPI_ACCESS_KIND(__VA_ARGS__)>
#define HALYARD_MPI_ACCESSES_FROM(verb, start, alone, together)                \
  HALYARD_MPI_ACCESS(File_##alone, access_file, verb, start, false);           \
  HALYARD_MPI_ACCESS(File_i##alone, start_access, verb, start, false);         \
  HALYARD_MPI_ACCESS(File_##together, access_file, verb, start, true);         \
  HALYARD_MPI_ACCESS(File_##together##_begin, begin_split, verb, start, true); \
  constexpr auto File_##together##_end = end_split<HALYARD_MPI_ACCESS_KIND(verb, start, true)>
#define HALYARD_MPI_ACCESSES(verb)                                                \
  HALYARD_MPI_ACCESSES_FROM(verb, offset, verb##_at, verb##_at_all);              \
  HALYARD_MPI_ACCESSES_FROM(verb, own_pointer, verb, verb##_all);                 \
  HALYARD_MPI_ACCESSES_FROM(verb, shared_pointer, verb##_shared, verb##_ordered); \
  HALYARD_MPI_ACCESS(File_i##verb##_at_all, start_access, verb, offset, true);    \
  HALYARD_MPI_ACCESS(File_i##verb##_all, start_access, verb, own_pointer, true)
// NOLINTEND(bugprone-macro-parentheses)

HALYARD_MPI_ACCESSES(read);
HALYARD_MPI_ACCESSES(write);

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_FILE_ACCESSES)
