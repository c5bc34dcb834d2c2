#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <condition_variable>
#include <filesystem>
#include <mutex>

#include "echo.hpp"

namespace bench::calls {
namespace {

/// One call after the other.
struct Caller {
  /// Makes the context and the request for `call`.
  void prepare() {
    reader.reset();  // It lies in memory that the old context owns.
    context = std::make_unique<grpc::ClientContext>();
    context->set_deadline(std::chrono::system_clock::now() + kDeadline);
    const grpc::Slice slice{call.request.data(), call.request.size(), grpc::Slice::STATIC_SLICE};
    request = grpc::ByteBuffer{&slice, 1};
  }

  /// Reads the reply in the slices in which it arrived, and frees them.
  void check(const grpc::Status& outcome) {
    if (!outcome.ok()) throw std::runtime_error{"a call failed: " + outcome.error_message()};
    call.check_size(reply.Length());
    if (!reply.Dump(&slices).ok()) throw std::runtime_error{"cannot read a reply"};
    std::size_t offset = 0;
    for (const grpc::Slice& slice : slices) {
      call.check_piece(offset, std::as_bytes(std::span{slice.begin(), slice.size()}));
      offset += slice.size();
    }
    slices.clear();
    reply.Clear();
  }

  Call call;
  std::unique_ptr<grpc::ClientContext> context;
  grpc::ByteBuffer request;
  grpc::ByteBuffer reply;
  std::vector<grpc::Slice> slices;
  // Only with a completion queue.
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::Status status;
};

std::size_t count_descriptors() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
}

std::vector<grpc::GenericStub> connect_stubs(const Part& part, std::size_t count) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : grpc_arguments(part)) arguments.SetInt(name, value);
  // Otherwise all channels to one address would share a connection.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  const std::size_t before = count_descriptors();
  std::vector<grpc::GenericStub> stubs;
  while (stubs.size() < count) {
    const auto channel =
        grpc::CreateCustomChannel(part.address, grpc::InsecureChannelCredentials(), arguments);
    if (!channel->WaitForConnected(std::chrono::system_clock::now() + kDeadline))
      throw std::runtime_error{"cannot connect to " + part.address};
    stubs.emplace_back(channel);
  }
  if (count_descriptors() < before + count) throw std::runtime_error{"channels share a connection"};
  return stubs;
}

class QueueClients final : public Clients {
 public:
  explicit QueueClients(std::vector<grpc::GenericStub> stubs) : stubs_{std::move(stubs)} {}

  void run(Load& load) override {
    callers_.resize(load.in_flight());
    std::size_t active = 0;
    for (Caller& caller : callers_) active += start(load, caller) ? 1 : 0;
    void* tag = nullptr;
    for (bool ok = false; active != 0 && queue_.Next(&tag, &ok);) {
      Caller& caller = *static_cast<Caller*>(tag);
      caller.check(caller.status);
      load.finish(caller.call);
      if (!start(load, caller)) --active;
    }
  }

 private:
  bool start(Load& load, Caller& caller) {
    if (!load.start(caller.call)) return false;
    caller.prepare();
    caller.reader = stubs_[caller.call.client].PrepareUnaryCall(caller.context.get(), method_,
                                                                caller.request, &queue_);
    caller.reader->StartCall();
    caller.reader->Finish(&caller.reply, &caller.status, &caller);
    return true;
  }

  std::string method_ = kEchoMethod;
  std::vector<grpc::GenericStub> stubs_;
  grpc::CompletionQueue queue_;
  std::vector<Caller> callers_;
};

class CallbackClients final : public Clients {
 public:
  explicit CallbackClients(std::vector<grpc::GenericStub> stubs) : stubs_{std::move(stubs)} {}

  void run(Load& load) override {
    callers_.resize(load.in_flight());
    active_ = callers_.size();
    for (Caller& caller : callers_) start(load, caller, std::unique_lock{mutex_});
    std::unique_lock lock{mutex_};
    ended_.wait(lock, [&] { return active_ == 0; });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void start(Load& load, Caller& caller, std::unique_lock<std::mutex> lock) {
    if (failure_ || !load.start(caller.call)) {
      if (--active_ == 0) ended_.notify_one();
      return;
    }
    lock.unlock();
    caller.prepare();
    stubs_[caller.call.client].UnaryCall(
        caller.context.get(), method_, {}, &caller.request, &caller.reply,
        [this, &load, &caller](const grpc::Status& status) { finish(load, caller, status); });
  }

  void finish(Load& load, Caller& caller, const grpc::Status& status) {
    std::exception_ptr failure;
    try {
      caller.check(status);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    std::unique_lock lock{mutex_};
    if (failure) failure_ = failure;
    load.finish(caller.call);
    start(load, caller, std::move(lock));
  }

  std::string method_ = kEchoMethod;
  std::vector<grpc::GenericStub> stubs_;
  std::vector<Caller> callers_;
  // Callbacks run on gRPC's threads, so this guards the load and what follows.
  std::mutex mutex_;
  std::condition_variable ended_;
  std::size_t active_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<Clients> connect_by_grpc(const Part& part, std::size_t count) {
  auto stubs = connect_stubs(part, count);
  if (part.way == kGrpcCallback) return std::make_unique<CallbackClients>(std::move(stubs));
  return std::make_unique<QueueClients>(std::move(stubs));
}

}  // namespace bench::calls
