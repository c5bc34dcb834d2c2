// An attached buffer only sets how much may be pending. The copies lie in the library's own memory,
// so they never fragment, and may outlive their buffer's communicator or session.

#include "communicator/buffered_sends.hpp"

#include "mpi/communicators/session.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/point_to_point.hpp"

namespace halyard::mpi {

using communicator::BufferedSends;
static_assert(BufferedSends::kOverhead <= MPI_BSEND_OVERHEAD);

class SendBuffer {
 public:
  SendBuffer(void* its_address, MPI_Count its_size)
      : address{its_address},
        size{address == MPI_BUFFER_AUTOMATIC ? 0 : its_size},
        capacity{address == MPI_BUFFER_AUTOMATIC ? INT64_MAX : size},
        sends{std::make_shared<BufferedSends>(static_cast<std::uint64_t>(capacity))} {}

  void* address;
  MPI_Count size;
  MPI_Count capacity;
  std::shared_ptr<BufferedSends> sends;
};

namespace {

using BufferSlot = std::shared_ptr<SendBuffer>;

struct SendBuffers {
  /// It also guards the slots of communicators and sessions.
  std::mutex mutex;
  BufferSlot of_process;
  /// Also those of buffers that have gone, until their sends have ended.
  std::vector<std::shared_ptr<BufferedSends>> all;
};

SendBuffers& send_buffers() {
  static SendBuffers& only = *new SendBuffers;
  return only;
}

BufferSlot buffer_in(const BufferSlot& slot) {
  const std::scoped_lock lock{send_buffers().mutex};
  return slot;
}

BufferSlot buffer_for(const Comm& comm) {
  const std::scoped_lock lock{send_buffers().mutex};
  if (comm.send_buffer != nullptr) return comm.send_buffer;
  if (comm.session != nullptr && comm.session->send_buffer != nullptr)
    return comm.session->send_buffer;
  if (send_buffers().of_process == nullptr) fail(MPI_ERR_BUFFER, "no buffer is attached");
  return send_buffers().of_process;
}

/// A checked buffered send.
struct BufferedSend {
  BufferedSend(const void* buffer, MPI_Count count, MPI_Datatype type, int destination, int tag,
               MPI_Comm comm)
      : envelope{nullptr, 0, MPI_BYTE, destination, tag, comm, Protocol::automatic},
        data{Data::of(buffer, count, type)} {}

  void run() const {
    if (!envelope.has_peer()) return;
    const BufferSlot buffer = buffer_for(envelope.comm);
    if (data.size() <= buffer->capacity) {
      const auto size = static_cast<std::size_t>(data.size());
      Buffer copy{MemoryKind::host, size};
      data.pack(copy);
      const error_code error =
          buffer->sends->send(envelope.prepare(), std::move(copy), size <= kBuffered);
      if (error != Error::too_many_pending) return check(error);
    }
    fail(MPI_ERR_BUFFER, "the attached buffer of ", buffer->size, " bytes has no room for ",
         data.size(), " more");
  }

  Sending envelope;
  Data data;
};

class PersistentBufferedSend final : public Request {
 public:
  explicit PersistentBufferedSend(BufferedSend send)
      : Request{send.envelope.comm, sent_},
        send_{std::move(send)},
        type_{send_.data.type->shared_from_this()} {
    is_persistent = true;
  }

  void start() override {
    forget_outcome();
    raising_on(comm->as_culprit(), [&] { send_.run(); });
    sent_.done = true;
    is_active = true;
  }

  [[nodiscard]] FinalizePolicy finalize_policy() const override { return FinalizePolicy::nothing; }

 private:
  void finish(MPI_Status* /*status*/) override {}

  BufferedSend send_;
  SharedType type_;
  detail::Request sent_;
};

class BufferFlush final : public Request {
 public:
  BufferFlush(Comm& its_comm, BufferSlot buffer)
      : Request{its_comm, flushed_}, buffer_{std::move(buffer)} {}

  void start() override {
    buffer_->sends->flush(worker(), flushed_);
    is_active = true;
  }

  [[nodiscard]] FinalizePolicy finalize_policy() const override { return FinalizePolicy::nothing; }

 private:
  void finish(MPI_Status* /*status*/) override { check(flushed_.error); }

  BufferSlot buffer_;
  detail::Request flushed_;
};

void Bsend(auto... arguments) { BufferedSend{arguments...}.run(); }

void Ibsend(const void* buffer, MPI_Count count, MPI_Datatype type, int destination, int tag,
            MPI_Comm comm, MPI_Request* place) {
  MPI_Request& handle = at(place);
  Bsend(buffer, count, type, destination, tag, comm);
  handle = sent_at_once();
}

void Bsend_init(const void* buffer, MPI_Count count, MPI_Datatype type, int destination, int tag,
                MPI_Comm comm, MPI_Request* place) {
  MPI_Request& handle = at(place);
  std::unique_ptr<Request> request = std::make_unique<PersistentBufferedSend>(
      BufferedSend{buffer, count, type, destination, tag, comm});
  handle = add_request(request);
}

void attach_buffer(BufferSlot& slot, void* address, MPI_Count size) {
  if (address != MPI_BUFFER_AUTOMATIC && checked_count(size, "the size", MPI_ERR_ARG) != 0 &&
      address == nullptr)
    fail(MPI_ERR_BUFFER, "the buffer is null, but has ", size, " bytes");
  const std::scoped_lock lock{send_buffers().mutex};
  if (slot != nullptr) fail(MPI_ERR_BUFFER, "a buffer is attached already");
  auto& all = send_buffers().all;
  if (all.size() == all.capacity())
    std::erase_if(all, [](const auto& sends) { return sends.use_count() == 1; });
  auto buffer = std::make_shared<SendBuffer>(address, size);
  all.push_back(buffer->sends);
  slot = std::move(buffer);
}

error_code await_sends(BufferedSends& sends) {
  detail::Request flushed;
  sends.flush(worker(), flushed);
  while (!flushed.test()) wait_for(worker(), flushed);
  return flushed.error;
}

void flush_buffer(const BufferSlot& slot) {
  if (const BufferSlot buffer = buffer_in(slot)) check(await_sends(*buffer->sends));
}

void detach_buffer(BufferSlot& slot, void* address, auto* size) {
  std::unique_lock lock{send_buffers().mutex};
  put_address(address, slot == nullptr ? nullptr : slot->address);
  put_count(size, slot == nullptr ? 0 : slot->size);
  const BufferSlot buffer = std::exchange(slot, nullptr);
  lock.unlock();
  flush_buffer(buffer);
}

void start_flush(const BufferSlot& slot, MPI_Comm comm, MPI_Request* place) {
  MPI_Request& handle = at(place);
  BufferSlot buffer = buffer_in(slot);
  handle = sent_at_once();
  if (buffer == nullptr) return;
  std::unique_ptr<Request> request =
      std::make_unique<BufferFlush>(comm_of(comm), std::move(buffer));
  Request& flush = *request;
  handle = add_request(request);
  flush.start();
}

void Buffer_attach(auto... rest) { attach_buffer(send_buffers().of_process, rest...); }
void Buffer_detach(auto... rest) { detach_buffer(send_buffers().of_process, rest...); }
void Buffer_flush() { flush_buffer(send_buffers().of_process); }
void Buffer_iflush(MPI_Request* handle) {
  start_flush(send_buffers().of_process, MPI_COMM_SELF, handle);
}

void Comm_attach_buffer(MPI_Comm comm, auto... rest) {
  attach_buffer(comm_of(comm).send_buffer, rest...);
}
void Comm_detach_buffer(MPI_Comm comm, auto... rest) {
  detach_buffer(comm_of(comm).send_buffer, rest...);
}
void Comm_flush_buffer(MPI_Comm comm) { flush_buffer(comm_of(comm).send_buffer); }
void Comm_iflush_buffer(MPI_Comm comm, MPI_Request* handle) {
  start_flush(comm_of(comm).send_buffer, comm, handle);
}

void Session_attach_buffer(MPI_Session session, auto... rest) {
  attach_buffer(sessions[session]->send_buffer, rest...);
}
void Session_detach_buffer(MPI_Session session, auto... rest) {
  detach_buffer(sessions[session]->send_buffer, rest...);
}
void Session_flush_buffer(MPI_Session session) { flush_buffer(sessions[session]->send_buffer); }
void Session_iflush_buffer(MPI_Session session, MPI_Request* handle) {
  start_flush(sessions[session]->send_buffer, MPI_COMM_SELF, handle);
}

}  // namespace

void finish_buffered_sends() {
  std::unique_lock lock{send_buffers().mutex};
  const auto all = send_buffers().all;
  lock.unlock();
  for (const auto& sends : all) std::ignore = await_sends(*sends);
}

void drop_send_buffers() {
  const std::scoped_lock lock{send_buffers().mutex};
  send_buffers().of_process = nullptr;
  send_buffers().all.clear();
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_BUFFERED_SENDS)
