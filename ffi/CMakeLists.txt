# Builds hushsum into a project that uses CMake:
#
#   add_subdirectory(hushsum/ffi)
#   target_link_libraries(firmware PRIVATE hushsum::hushsum)

cmake_minimum_required(VERSION 3.16)
project(hushsum LANGUAGES C)

if(NOT HUSHSUM_TARGET)
  set(HUSHSUM_TARGET auto)
endif()

# The options that choose the CPU, as far as they are global. Rust's target follows from them.
separate_arguments(flags NATIVE_COMMAND "${CMAKE_C_FLAGS}")
get_directory_property(options COMPILE_OPTIONS)
list(APPEND flags ${options})
list(FILTER flags INCLUDE REGEX "^(-m[^>]*|--target=.*)$")
if(CMAKE_C_COMPILER_TARGET)
  list(APPEND flags "--target=${CMAKE_C_COMPILER_TARGET}")
endif()

# Cargo knows what is out of date, so it is always asked.
set(archive "${CMAKE_CURRENT_BINARY_DIR}/libhushsum.a")
add_custom_target(hushsum_archive ALL
  COMMAND "${CMAKE_COMMAND}" -E env "HUSHSUM_FIXED_SCALES=$<BOOL:${HUSHSUM_FIXED_SCALES}>"
    sh "${CMAKE_CURRENT_SOURCE_DIR}/archive.sh" "${archive}" "${HUSHSUM_TARGET}"
    "${CMAKE_OBJCOPY}" "${CMAKE_AR}" "${CMAKE_C_COMPILER}" ${flags}
  BYPRODUCTS "${archive}"
  VERBATIM)

add_library(hushsum::hushsum STATIC IMPORTED GLOBAL)
add_dependencies(hushsum::hushsum hushsum_archive)
set_target_properties(hushsum::hushsum PROPERTIES
  IMPORTED_LOCATION "${archive}"
  INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/include"
  INTERFACE_LINK_OPTIONS "LINKER:--gc-sections")
