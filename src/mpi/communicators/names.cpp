#include <map>
#include <mutex>

#include "communicator/published_name.hpp"
#include "mpi/arguments.hpp"
#include "mpi/communicators/ports.hpp"
#include "mpi/entry.hpp"
#include "mpi/info.hpp"

namespace halyard::mpi {
namespace {

using communicator::PublishedName;

struct OwnServices {
  struct Service {
    Service(const char* name, const char* its_port) : port{its_port}, published{name, port} {}

    std::string port;
    PublishedName published;
  };

  std::mutex mutex;
  std::map<std::string, Service> by_name;
};

OwnServices& own_services() {
  static OwnServices& only = *new OwnServices;
  return only;
}

void check_service(const char* service, MPI_Info info, const char* port) {
  check_info(info);
  if (service == nullptr || port == nullptr) fail(MPI_ERR_ARG, "a name is null");
}

void Publish_name(const char* service, MPI_Info info, const char* port) try {
  check_service(service, info, port);
  if (std::string_view{port}.size() >= MPI_MAX_PORT_NAME)
    fail(MPI_ERR_PORT, "the port's name is too long");
  const std::scoped_lock lock{own_services().mutex};
  if (!own_services().by_name.try_emplace(service, service, port).second)
    fail(MPI_ERR_SERVICE, "this process has published '", service, "' already");
} catch (const system_error& error) {
  fail(MPI_ERR_SERVICE, "cannot publish '", service, "': ", error.what());
}

void Unpublish_name(const char* service, MPI_Info info, const char* port) {
  check_service(service, info, port);
  const std::scoped_lock lock{own_services().mutex};
  const auto found = own_services().by_name.find(service);
  if (found == own_services().by_name.end() || found->second.port != port)
    fail(MPI_ERR_SERVICE, "this process has not published that port as '", service, "'");
  own_services().by_name.erase(found);
}

void Lookup_name(const char* service, MPI_Info info, char* port) try {
  check_service(service, info, port);
  const std::optional<std::string> found = PublishedName::look_up(service, MPI_MAX_PORT_NAME - 1);
  if (!found) fail(MPI_ERR_NAME, "no process has published '", service, "'");
  put_text(port, *found, MPI_MAX_PORT_NAME);
} catch (const system_error& error) {
  fail(MPI_ERR_NAME, "cannot look up '", service, "': ", error.what());
}

}  // namespace

void unpublish_names() { own_services().by_name.clear(); }

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_NAMES)
