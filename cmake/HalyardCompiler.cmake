# How Halyard's own targets are compiled. None of this reaches its users.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wno-sign-conversion -Wshadow)
if(HALYARD_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(HALYARD_SANITIZE)
  add_compile_options(-fsanitize=${HALYARD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HALYARD_SANITIZE})
endif()

# A small message crosses three layers, and must not pay for a call at each.
set(halyard_link_time_optimisation OFF)
if(NOT HALYARD_SANITIZE)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT halyard_link_time_optimisation LANGUAGES CXX)
endif()

# Most of a small file's time goes into the headers of Asio and the standard library.
function(halyard_compile_together)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ${HALYARD_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 12)
endfunction()
