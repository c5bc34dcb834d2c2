# CUDA kernels are compiled by nvcc alone and embedded, so that nothing links CUDA's runtime.

find_program(HALYARD_NVCC nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin
  DOC "The compiler of CUDA kernels, or OFF")
set(HALYARD_NVCC_FLAGS -arch=all-major CACHE STRING "Which GPUs the kernels are compiled for")

# Defines two `extern "C" const void* const` in the target, which are null with no nvcc: SYMBOL is the
# fatbin, and SYMBOL_ptx is PTX that any driver of CUDA 12 or later loads.
function(halyard_embed_kernels target source symbol)
  set(base "${CMAKE_CURRENT_BINARY_DIR}/${symbol}")
  set(content "")
  if(HALYARD_NVCC)
    # Fused multiply-add would round differently from the CPU.
    set(nvcc "${HALYARD_NVCC}" -std=c++20 -ccbin "${CMAKE_CXX_COMPILER}" --expt-relaxed-constexpr --fmad=false
      $<$<BOOL:${HALYARD_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>
      "-I${PROJECT_SOURCE_DIR}/include" "-I${PROJECT_SOURCE_DIR}/src" "${CMAKE_CURRENT_SOURCE_DIR}/${source}")
    # nvcc cannot write an older version of PTX. Assembling it shows that it uses nothing newer.
    add_custom_command(OUTPUT "${base}.fatbin" "${base}.ptx"
      COMMAND ${nvcc} -fatbin ${HALYARD_NVCC_FLAGS} -Xfatbin=-compress-all -MD -MF "${base}.d" -o "${base}.fatbin"
      COMMAND ${nvcc} -ptx -arch=compute_75 -o "${base}.ptx"
      COMMAND sed -i "s/^\\.version .*/.version 8.0/" "${base}.ptx"
      COMMAND "${HALYARD_NVCC}" -cubin -arch=sm_75 -ccbin "${CMAKE_CXX_COMPILER}" "${base}.ptx" -o "${base}.cubin"
      DEPENDS "${source}" DEPFILE "${base}.d" COMMAND_EXPAND_LISTS VERBATIM)
    set_source_files_properties("${base}.cpp" PROPERTIES OBJECT_DEPENDS "${base}.fatbin")
  endif()
  set(names ${symbol} ${symbol}_ptx)
  set(files "${base}.fatbin" "${base}.ptx")
  foreach(name file IN ZIP_LISTS names files)
    set(image nullptr)
    if(HALYARD_NVCC)
      set(image ${name}_bytes)
      string(APPEND content
        "asm(R\"(.pushsection .rodata; .balign 64; ${image}: .incbin \"${file}\"; .byte 0; .popsection)\");\n"
        "extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${image}[];\n")
    endif()
    string(APPEND content "extern \"C\" const void* const ${name} = ${image};\n")
  endforeach()
  file(CONFIGURE OUTPUT "${base}.cpp" CONTENT "${content}")
  # Link-time optimisation could part the label from its use.
  set_source_files_properties("${base}.cpp" PROPERTIES COMPILE_OPTIONS -fno-lto SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE "${base}.cpp")
endfunction()
