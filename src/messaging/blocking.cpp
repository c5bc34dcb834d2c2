// The blocking forms of all operations: each builds the same request as its asynchronous twin.

#include <halyard/messaging/worker.hpp>

namespace halyard {

Endpoint Worker::connect(std::string_view address, const Options& options) {
  return detail::run(detail::ConnectRequest{state_.get(), std::string{address}, options}, nullptr);
}

Endpoint Worker::connect(std::string_view address, const Options& options, error_code& error) {
  return detail::run(detail::ConnectRequest{state_.get(), std::string{address}, options}, &error);
}

Endpoint Worker::connect(std::string_view address, error_code& error) {
  return connect(address, {}, error);
}

MessageInfo Worker::receive_data(MessageId id, MutablePieces pieces, const Options& options) {
  return detail::run(detail::ReceiveDataRequest{state_.get(), detail::From::any_endpoint, id,
                                                std::move(pieces), options},
                     nullptr);
}

MessageInfo Worker::receive_data(MessageId id, MutablePieces pieces, const Options& options,
                                 error_code& error) {
  return detail::run(detail::ReceiveDataRequest{state_.get(), detail::From::any_endpoint, id,
                                                std::move(pieces), options},
                     &error);
}

MessageInfo Worker::receive_data(MessageId id, MutablePieces pieces, error_code& error) {
  return receive_data(id, std::move(pieces), {}, error);
}

Message Worker::receive(MessageId id, const Options& options) {
  return detail::run(detail::ReceiveRequest{state_.get(), detail::From::any_endpoint, id, options},
                     nullptr);
}

Message Worker::receive(MessageId id, const Options& options, error_code& error) {
  return detail::run(detail::ReceiveRequest{state_.get(), detail::From::any_endpoint, id, options},
                     &error);
}

Message Worker::receive(MessageId id, error_code& error) { return receive(id, {}, error); }

Endpoint Listener::accept(const Options& options) {
  return detail::run(detail::AcceptRequest{state_.get(), options}, nullptr);
}

Endpoint Listener::accept(const Options& options, error_code& error) {
  return detail::run(detail::AcceptRequest{state_.get(), options}, &error);
}

Endpoint Listener::accept(error_code& error) { return accept({}, error); }

void Endpoint::send_data(MessageId id, ConstPieces pieces, const SendOptions& options) {
  detail::run(detail::SendRequest{state_.get(), id, std::move(pieces), options}, nullptr);
}

void Endpoint::send_data(MessageId id, ConstPieces pieces, const SendOptions& options,
                         error_code& error) {
  detail::run(detail::SendRequest{state_.get(), id, std::move(pieces), options}, &error);
}

void Endpoint::send_data(MessageId id, ConstPieces pieces, error_code& error) {
  send_data(id, std::move(pieces), {}, error);
}

MessageInfo Endpoint::receive_data(MessageId id, MutablePieces pieces, const Options& options) {
  return detail::run(detail::ReceiveDataRequest{state_.get(), detail::From::this_endpoint, id,
                                                std::move(pieces), options},
                     nullptr);
}

MessageInfo Endpoint::receive_data(MessageId id, MutablePieces pieces, const Options& options,
                                   error_code& error) {
  return detail::run(detail::ReceiveDataRequest{state_.get(), detail::From::this_endpoint, id,
                                                std::move(pieces), options},
                     &error);
}

MessageInfo Endpoint::receive_data(MessageId id, MutablePieces pieces, error_code& error) {
  return receive_data(id, std::move(pieces), {}, error);
}

Message Endpoint::receive(MessageId id, const Options& options) {
  return detail::run(detail::ReceiveRequest{state_.get(), detail::From::this_endpoint, id, options},
                     nullptr);
}

Message Endpoint::receive(MessageId id, const Options& options, error_code& error) {
  return detail::run(detail::ReceiveRequest{state_.get(), detail::From::this_endpoint, id, options},
                     &error);
}

Message Endpoint::receive(MessageId id, error_code& error) { return receive(id, {}, error); }

Message Endpoint::call(MessageId id, ConstPieces pieces, const SendOptions& options) {
  return detail::run(detail::CallRequest{state_.get(), id, std::move(pieces), options}, nullptr);
}

Message Endpoint::call(MessageId id, ConstPieces pieces, const SendOptions& options,
                       error_code& error) {
  return detail::run(detail::CallRequest{state_.get(), id, std::move(pieces), options}, &error);
}

Message Endpoint::call(MessageId id, ConstPieces pieces, error_code& error) {
  return call(id, std::move(pieces), {}, error);
}

void Endpoint::flush(const Options& options) {
  detail::run(detail::WaitRequest{state_.get(), detail::WaitRequest::For::flush, options}, nullptr);
}

void Endpoint::flush(const Options& options, error_code& error) {
  detail::run(detail::WaitRequest{state_.get(), detail::WaitRequest::For::flush, options}, &error);
}

void Endpoint::flush(error_code& error) { flush({}, error); }

void Endpoint::close(const Options& options) {
  detail::run(detail::WaitRequest{state_.get(), detail::WaitRequest::For::close, options}, nullptr);
}

void Endpoint::close(const Options& options, error_code& error) {
  detail::run(detail::WaitRequest{state_.get(), detail::WaitRequest::For::close, options}, &error);
}

void Endpoint::close(error_code& error) { close({}, error); }

void Endpoint::wait_closed(const Options& options) {
  detail::run(detail::WaitRequest{state_.get(), detail::WaitRequest::For::end, options}, nullptr);
}

void Endpoint::wait_closed(const Options& options, error_code& error) {
  detail::run(detail::WaitRequest{state_.get(), detail::WaitRequest::For::end, options}, &error);
}

void Endpoint::wait_closed(error_code& error) { wait_closed({}, error); }

void Message::fetch(MutablePieces pieces, const Options& options) {
  detail::run(detail::FetchRequest{target(), envelope_, std::move(pieces), options}, nullptr);
}

void Message::fetch(MutablePieces pieces, const Options& options, error_code& error) {
  detail::run(detail::FetchRequest{target(), envelope_, std::move(pieces), options}, &error);
}

void Message::fetch(MutablePieces pieces, error_code& error) {
  fetch(std::move(pieces), {}, error);
}

void Message::reply(ConstPieces pieces, const SendOptions& options) {
  detail::run(detail::ReplyRequest{target(), envelope_, std::move(pieces), options}, nullptr);
}

void Message::reply(ConstPieces pieces, const SendOptions& options, error_code& error) {
  detail::run(detail::ReplyRequest{target(), envelope_, std::move(pieces), options}, &error);
}

void Message::reply(ConstPieces pieces, error_code& error) { reply(std::move(pieces), {}, error); }

}  // namespace halyard
