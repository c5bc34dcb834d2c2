cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(HALYARD_SOURCES)
  include(FetchContent)
  FetchContent_Declare(halyard SOURCE_DIR "${HALYARD_SOURCES}")
  FetchContent_MakeAvailable(halyard)
else()
  find_package(halyard 0.1 REQUIRED)
endif()

add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE halyard::halyard)
