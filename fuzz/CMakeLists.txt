# libFuzzer targets. scripts/fuzz.sh configures, builds and runs them.
if(NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "RAMET_FUZZ needs clang, for libFuzzer")
endif()
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Where a format scatters checksums among the bytes that they cover, a mutation cannot be repaired
# without parsing it first. The fuzzers link second copies of the files that write and check those
# sums, in which every sum is a constant. The harnesses recompute all other checksums.
set(summed format/parquet/encode format/parquet/footer format/parquet/index format/parquet/page
           format/parquet/read format/ipc/fetch format/ipc/writer index/sorted_read
           index/sorted_write)
list(TRANSFORM summed REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.c")
add_library(fuzz_summed OBJECT ${summed})
target_compile_definitions(fuzz_summed PRIVATE rt_hash64=fuzz_hash64 rt_crc32=fuzz_crc32)
target_include_directories(fuzz_summed PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_summed PRIVATE ramet_internal)

set(support check columns literals memory_file searched sim_storage sim_storage_ops)
list(TRANSFORM support REPLACE ".+" "${PROJECT_SOURCE_DIR}/tests/c/support/\\0.c")
file(GLOB shared CONFIGURE_DEPENDS support/*.c)
add_library(fuzz_support STATIC ${shared} ${support})
target_include_directories(fuzz_support PUBLIC . ${PROJECT_SOURCE_DIR}/src
                                               ${PROJECT_SOURCE_DIR}/tests/c)
target_link_libraries(fuzz_support PUBLIC ramet_internal PkgConfig::CMOCKA)
# Coverage of the harness would only distract the fuzzer.
target_compile_options(fuzz_support PUBLIC -fno-sanitize=fuzzer-no-link)

file(GLOB targets CONFIGURE_DEPENDS *.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source} $<TARGET_OBJECTS:fuzz_summed>)
  target_link_libraries(fuzz_${name} fuzz_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
