target_sources(halyard_mpi PRIVATE
  accesses.cpp
  agreement.cpp
  files.cpp
  representations.cpp
  transfer.cpp
  view.cpp
  views.cpp)
add_subdirectory(../../storage storage)
