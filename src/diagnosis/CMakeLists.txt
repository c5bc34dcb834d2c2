# halyard-info compiles these too, since the library does not export them.
set(halyard_diagnosis_sources analysis.cpp report.cpp status_page.cpp words.cpp)
target_sources(halyard_protocol PRIVATE ${halyard_diagnosis_sources})
list(TRANSFORM halyard_diagnosis_sources PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
set(halyard_diagnosis_sources ${halyard_diagnosis_sources} PARENT_SCOPE)
