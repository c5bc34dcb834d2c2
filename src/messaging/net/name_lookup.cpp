#include "messaging/net/name_lookup.hpp"

#include <sys/eventfd.h>

#include <csignal>
#include <system_error>
#include <thread>

namespace halyard::messaging {

NameLookup::NameLookup(const HostAndPort& address)
    : finished_{std::make_shared<Descriptor>(::eventfd(0, EFD_CLOEXEC), "eventfd")} {
  std::promise<std::vector<SocketAddress>> promise;
  result_ = promise.get_future();
  try {
    std::thread{[address, finished = finished_, promise = std::move(promise)]() mutable {
      sigset_t all{};  // The program's signals are for its own threads.
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
      promise.set_value(resolve(address, Lookup::may_block));
      finished->signal();
    }}.detach();
  } catch (const std::system_error& error) {
    throw system_error{error.code().value(), boost::system::system_category(), "starting a thread"};
  }
}

}  // namespace halyard::messaging
