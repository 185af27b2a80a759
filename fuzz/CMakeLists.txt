# libFuzzer targets. scripts/fuzz.sh configures, builds and runs them.
if(NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "RAMET_FUZZ needs clang, for libFuzzer")
endif()
