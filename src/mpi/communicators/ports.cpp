#include "mpi/communicators/ports.hpp"

#include <charconv>
#include <map>

#include "communicator/port.hpp"
#include "mpi/arguments.hpp"
#include "mpi/communicators/making.hpp"
#include "mpi/entry.hpp"
#include "mpi/environment.hpp"
#include "mpi/info.hpp"
#include "mpi/messages/request.hpp"

namespace halyard::mpi {
namespace {

using communicator::GroupPort;

/// A program with MPICH's own ABI has no room for more, and may be either end.
constexpr std::size_t kLongestPortName = 255;

struct OpenPorts {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<GroupPort>> by_name;
};

OpenPorts& open_ports() {
  static OpenPorts& only = *new OpenPorts;
  return only;
}

const char* checked_port_name(const char* name) {
  if (name == nullptr) fail(MPI_ERR_PORT, "the port's name is null");
  return name;
}

std::shared_ptr<GroupPort> port_named(const char* name) {
  const std::scoped_lock lock{open_ports().mutex};
  const auto found = open_ports().by_name.find(checked_port_name(name));
  if (found == open_ports().by_name.end())
    fail(MPI_ERR_PORT, "this process has no open port of that name");
  return found->second;
}

/// Gives a native error the class MPI_ERR_PORT, unless it has a more specific one.
auto blaming_the_port(auto action) {
  try {
    return action();
  } catch (const system_error& error) {
    const int error_class = Fault{error.code()}.error_class;
    if (error_class != MPI_ERR_OTHER && error_class != MPI_ERR_ARG) throw;
    throw Fault{MPI_ERR_PORT, error.what()};
  }
}

Timeout connect_timeout_in(MPI_Info info) {
  const std::optional<std::string> text = hint_in(info, "timeout");
  if (!text) return {};
  double seconds = -1;
  const char* const end = text->data() + text->size();
  if (std::from_chars(text->data(), end, seconds).ptr != end || !(seconds >= 0))
    fail(MPI_ERR_INFO_VALUE, "the timeout '", *text, "' is not a number of seconds");
  return std::chrono::duration<double>{seconds};
}

void Open_port(MPI_Info info, char* name) {
  at(name) = '\0';
  std::string host = hint_in(info, "ip_address").value_or("*");
  if (host.find(':') != std::string::npos) host = concat('[', host, ']');
  const std::string address = concat(host, ':', hint_in(info, "ip_port").value_or("0"));
  const auto port = blaming_the_port(
      [&] { return std::make_shared<GroupPort>(running_worker(), address, kLongestPortName); });
  const std::scoped_lock lock{open_ports().mutex};
  open_ports().by_name.emplace(port->name(), port);
  put_text(name, port->name(), MPI_MAX_PORT_NAME);
}

void Close_port(const char* name) {
  port_named(name)->close();
  const std::scoped_lock lock{open_ports().mutex};
  open_ports().by_name.erase(name);
}

void bridge_at_port(int root, MPI_Comm handle, MPI_Comm* made,
                    const std::function<communicator::Swap()>& reach) {
  const Comm& comm = intra_comm_of(handle);
  at(made) = MPI_COMM_NULL;
  check_rank(root, comm.size, "the root", MPI_ERR_ROOT);
  *made = blaming_the_port([&] { return bridge_from(comm, root, reach); });
}

void Comm_accept(const char* name, MPI_Info info, int root, MPI_Comm comm, MPI_Comm* made) {
  bridge_at_port(root, comm, made, [&] {
    check_info(info);
    return port_named(name)->accept(comm_of(comm).native);
  });
}

void Comm_connect(const char* name, MPI_Info info, int root, MPI_Comm comm, MPI_Comm* made) {
  bridge_at_port(root, comm, made, [&] {
    return communicator::connect_to_port(running_worker(), comm_of(comm).native,
                                         checked_port_name(name), connect_timeout_in(info));
  });
}

void Comm_join(int socket, MPI_Comm* made) {
  const Comm& self = comm_of(MPI_COMM_SELF);
  at(made) = MPI_COMM_NULL;
  checked_count(socket, "the socket's descriptor", MPI_ERR_ARG);
  *made = bridge_from(self, 0, [&] { return communicator::swap_over_socket(self.native, socket); });
}

// The program cannot wait for requests that it has freed, so this does. After the barrier no rank
// needs another any more.
void Comm_disconnect(MPI_Comm* handle) {
  free_comm(handle, [](Comm& comm) {
    finish_freed_requests([&](const Request& request) { return request.comm == &comm; });
    error_code error;
    comm.native.barrier(error);
    return error;
  });
}

}  // namespace

void close_ports() { open_ports().by_name.clear(); }

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_PORTS)
