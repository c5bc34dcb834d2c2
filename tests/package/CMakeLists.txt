# Halyard as its users meet it: the programs, each header alone, and three ways to link it.

set(programs bash "${CMAKE_CURRENT_SOURCE_DIR}/programs_test.sh" "$<TARGET_FILE_DIR:messaging_tests>")
if(HALYARD_BUILD_EXAMPLES)
  halyard_add_script_test("ping_pong plays alone and in two terminals" ${programs} ping_pong)
  halyard_add_script_test("key_value serves several clients" ${programs} key_value)
  halyard_add_script_test("kv_handoff gets every page to its place" ${programs} kv_handoff)
endif()
if(HALYARD_BUILD_TOOLS)
  halyard_add_script_test("halyard-info shows the settings and names a slow path" ${programs} info)
endif()
if(HALYARD_BUILD_BENCH)
  halyard_add_script_test("halyard-bench writes a row for each test" ${programs} bench)
  halyard_add_script_test("halyard-bench times transfers alone and as two commands" ${programs} bench_transfer)
  set_tests_properties("halyard-bench writes a row for each test" PROPERTIES
    PROCESSORS 2 SKIP_RETURN_CODE 77)
endif()

if(HALYARD_SANITIZE OR NOT HALYARD_INSTALL)
  return()
endif()

set(consume bash "${CMAKE_CURRENT_SOURCE_DIR}/consumer_test.sh"
  "${CMAKE_COMMAND}" "${CMAKE_CXX_COMPILER}" "${PROJECT_BINARY_DIR}" "prefix=${CMAKE_PREFIX_PATH}")
halyard_add_script_test("A moved install works through find_package" ${consume} find_package)
halyard_add_script_test("A moved install works through pkg-config" ${consume} pkg_config)
halyard_add_script_test("The sources work through FetchContent" ${consume} fetch_content)
if(HALYARD_BUILD_MPI AND HALYARD_BUILD_TOOLS)
  halyard_add_script_test("MPI: A moved install works through its wrappers and CMake" ${consume} mpi)
endif()
halyard_add_script_test("Each public header compiles alone and hides UCX" ${consume} headers)
