# CUDA kernels are compiled by nvcc alone and embedded, so that nothing links CUDA's runtime.

find_program(HALYARD_NVCC nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin
  DOC "The compiler of CUDA kernels, or OFF")
set(HALYARD_NVCC_FLAGS -arch=all-major CACHE STRING "Which GPUs the kernels are compiled for")

# Defines `extern "C" const void* const SYMBOL` in the target: the fatbin, or null with no nvcc.
function(halyard_embed_kernels target source symbol)
  set(base "${CMAKE_CURRENT_BINARY_DIR}/${symbol}")
  set(definition "#define HALYARD_IMAGE nullptr")
  if(HALYARD_NVCC)
    # Fused multiply-add would round differently from the CPU.
    add_custom_command(OUTPUT "${base}.fatbin"
      COMMAND "${HALYARD_NVCC}" -fatbin -std=c++20 -ccbin "${CMAKE_CXX_COMPILER}" ${HALYARD_NVCC_FLAGS}
        --expt-relaxed-constexpr --fmad=false -Xfatbin=-compress-all
        $<$<BOOL:${HALYARD_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>
        "-I${PROJECT_SOURCE_DIR}/include" "-I${PROJECT_SOURCE_DIR}/src"
        -MD -MF "${base}.d" -o "${base}.fatbin" "${CMAKE_CURRENT_SOURCE_DIR}/${source}"
      DEPENDS "${source}" DEPFILE "${base}.d" COMMAND_EXPAND_LISTS VERBATIM)
    set_source_files_properties("${base}.cpp" PROPERTIES OBJECT_DEPENDS "${base}.fatbin")
    set(definition "asm(R\"(.pushsection .rodata; .balign 64; ${symbol}_bytes: .incbin \"${base}.fatbin\"; .popsection)\");
extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${symbol}_bytes[];
#define HALYARD_IMAGE ${symbol}_bytes")
  endif()
  file(CONFIGURE OUTPUT "${base}.cpp"
    CONTENT "${definition}\nextern \"C\" const void* const ${symbol} = HALYARD_IMAGE;\n")
  # Link-time optimisation could part the label from its use.
  set_source_files_properties("${base}.cpp" PROPERTIES COMPILE_OPTIONS -fno-lto SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE "${base}.cpp")
endfunction()
