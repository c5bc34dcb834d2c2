#pragma once

#include <atomic>
#include <boost/algorithm/string/predicate.hpp>
#include <memory>
#include <string_view>

#include "mpi/table.hpp"

namespace halyard::mpi {

inline constexpr std::string_view kWorldSet = "mpi://WORLD";
inline constexpr std::string_view kSelfSet = "mpi://SELF";
/// A set's name is a URI, in which case does not count.
inline bool names_set(std::string_view name, std::string_view set) {
  return boost::algorithm::iequals(name, set, std::locale::classic());
}

/// The one kind of hardware that MPI_Get_hw_resource_info names.
inline constexpr std::string_view kHostResource = "halyard://host";

struct Session {
  std::atomic<MPI_Errhandler> errhandler = MPI_ERRORS_ARE_FATAL;
  int thread_level = MPI_THREAD_MULTIPLE;
  /// For buffered sends. Null unless one is attached.
  std::shared_ptr<class SendBuffer> send_buffer;
};

inline constinit Table<MPI_Session, std::shared_ptr<Session>> sessions;

}  // namespace halyard::mpi
