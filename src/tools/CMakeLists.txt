add_executable(halyard-info info.cpp info/jobs.cpp info/pages.cpp ${halyard_diagnosis_sources})
target_include_directories(halyard-info PRIVATE ..)
target_link_libraries(halyard-info PRIVATE halyard::halyard CLI11::CLI11 nlohmann_json::nlohmann_json)
halyard_compile_together(halyard-info)

# It does not link the library, which would load UCX.
add_executable(halyard-run
  run/family.cpp
  run/main.cpp
  run/mpirun_options.cpp
  run/output.cpp
  run/placement.cpp
  run/pmi_server.cpp
  run/ranks.cpp
  run/spawn.cpp
  run/supervisor.cpp)
target_include_directories(halyard-run PRIVATE .. ../../include)
target_compile_definitions(halyard-run PRIVATE HALYARD_VERSION="${PROJECT_VERSION}")
target_link_libraries(halyard-run PRIVATE halyard::boost CLI11::CLI11)
halyard_compile_together(halyard-run)
