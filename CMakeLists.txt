cmake_minimum_required(VERSION 3.22)

file(STRINGS include/ramet.h version_line REGEX "^#define RAMET_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(ramet VERSION ${version} LANGUAGES C
        DESCRIPTION "An embedded table store for multimodal data, with git-like branches")

option(RAMET_TESTS "Build the C tests" OFF)
option(RAMET_FUZZ "Build the fuzzers" OFF)
option(RAMET_WERROR "Treat warnings as errors" OFF)
set(RAMET_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)
if(RAMET_WERROR)
  add_compile_options(-Werror)
endif()
if(RAMET_SANITIZE)
  add_compile_options(-fsanitize=${RAMET_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RAMET_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(ramet_objects OBJECT ${sources})
target_include_directories(ramet_objects PUBLIC include src)
target_link_libraries(ramet_objects PUBLIC ramet_dependencies)

# The archive that the command, the extension and the tests link. It is not installed.
add_library(ramet_internal STATIC $<TARGET_OBJECTS:ramet_objects>)
target_include_directories(ramet_internal PUBLIC include)
target_link_libraries(ramet_internal PUBLIC ramet_dependencies)

if(NOT SKBUILD)
  include(cmake/library.cmake)
endif()
add_subdirectory(cli)
add_subdirectory(python)
if(RAMET_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
if(RAMET_FUZZ)
  add_subdirectory(fuzz)
endif()
