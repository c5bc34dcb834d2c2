#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/support/async_unary_call.h>

#include <deque>
#include <thread>

#include "echo.hpp"

namespace bench::calls {
namespace {

using grpc::ByteBuffer;

/// One raw unary method, registered as generated code would do it. gRPC's generic service treats
/// each call as a stream, which takes one more event.
class EchoService final : public grpc::Service {
 public:
  explicit EchoService(bool by_callback) {
    using namespace grpc::internal;
    AddMethod(new RpcServiceMethod{kEchoMethod, RpcMethod::NORMAL_RPC, nullptr});
    if (by_callback) {
      MarkMethodRawCallback(0, new CallbackUnaryHandler<ByteBuffer, ByteBuffer>{echo});
    } else {
      MarkMethodRaw(0);
    }
  }

  using Service::RequestAsyncUnary;

 private:
  static grpc::ServerUnaryReactor* echo(grpc::CallbackServerContext* context,
                                        const ByteBuffer* request, ByteBuffer* reply) {
    *reply = *request;  // Shares the slices.
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
};

/// Answers one call after the other, through a completion queue.
class Responder {
 public:
  Responder(EchoService& service, grpc::ServerCompletionQueue& queue)
      : service_{service}, queue_{queue} {
    await_call();
  }

  void advance(bool ok) {
    if (!ok || call_->answered) return await_call();
    call_->answered = true;
    call_->writer.Finish(call_->payload, grpc::Status::OK, this);
  }

 private:
  struct Incoming {
    grpc::ServerContext context;
    grpc::ServerAsyncResponseWriter<ByteBuffer> writer{&context};
    ByteBuffer payload;
    bool answered = false;
  };

  void await_call() {
    call_ = std::make_unique<Incoming>();
    service_.RequestAsyncUnary(0, &call_->context, &call_->payload, &call_->writer, &queue_,
                               &queue_, this);
  }

  EchoService& service_;
  grpc::ServerCompletionQueue& queue_;
  std::unique_ptr<Incoming> call_;
};

struct EchoServer {
  explicit EchoServer(bool by_callback) : service{by_callback} {}

  EchoService service;
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues;
  std::unique_ptr<grpc::Server> server;
};

void drain(EchoService& service, grpc::ServerCompletionQueue& queue, std::size_t clients) {
  // A client's next call can arrive before the end of its last one has been handled.
  std::deque<Responder> responders;
  while (responders.size() < 2 * clients) responders.emplace_back(service, queue);
  void* tag = nullptr;
  for (bool ok = false; queue.Next(&tag, &ok);) static_cast<Responder*>(tag)->advance(ok);
}

}  // namespace

std::string serve_by_grpc(const Part& part) {
  const bool by_callback = part.way == kGrpcCallback;
  static EchoServer echo{by_callback};
  grpc::ServerBuilder builder;
  for (const auto& [name, value] : grpc_arguments(part)) builder.AddChannelArgument(name, value);
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&echo.service);
  // The callback API runs on gRPC's own threads.
  while (!by_callback && echo.queues.size() < part.threads)
    echo.queues.push_back(builder.AddCompletionQueue());
  echo.server = builder.BuildAndStart();
  if (echo.server == nullptr) throw std::runtime_error{"gRPC's server did not start"};
  for (const auto& queue : echo.queues)
    std::thread{drain, std::ref(echo.service), std::ref(*queue), part.clients}.detach();
  return "ipv4:127.0.0.1:" + std::to_string(port);
}

}  // namespace bench::calls
