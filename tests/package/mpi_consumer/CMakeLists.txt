cmake_minimum_required(VERSION 3.25)
project(mpi_consumer C)

find_package(halyard 0.1 REQUIRED)
add_executable(by_target ranks.c)
target_link_libraries(by_target PRIVATE halyard::mpi)

find_package(MPI 5.0 REQUIRED)
add_executable(by_find_mpi ranks.c)
target_link_libraries(by_find_mpi PRIVATE MPI::MPI_C)
