# The system libraries, as the interface target ramet_dependencies.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

set(RAMET_PACKAGES libxxhash libzstd liblz4 libdeflate libbrotlidec jansson libcurl libssl
                   libcrypto expat libutf8proc libarchive zlib libpcre2-8)
pkg_check_modules(RAMET_SYSTEM REQUIRED IMPORTED_TARGET ${RAMET_PACKAGES})

# Snowball and Snappy have no pkg-config files of their own.
find_path(RAMET_SNAPPY_INCLUDE snappy-c.h REQUIRED)
find_library(RAMET_SNAPPY snappy REQUIRED)
find_path(RAMET_STEMMER_INCLUDE libstemmer.h REQUIRED)
find_library(RAMET_STEMMER stemmer REQUIRED)

add_library(ramet_dependencies INTERFACE)
target_include_directories(ramet_dependencies INTERFACE ${RAMET_SNAPPY_INCLUDE} ${RAMET_STEMMER_INCLUDE})
target_link_libraries(ramet_dependencies INTERFACE PkgConfig::RAMET_SYSTEM ${RAMET_SNAPPY}
                                                   ${RAMET_STEMMER} Threads::Threads m)

# Some builds of xxHash can pick AVX2 or AVX-512 at run time, which is about three times faster.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_INCLUDES ${RAMET_SYSTEM_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LIBRARIES ${RAMET_SYSTEM_LINK_LIBRARIES})
check_symbol_exists(XXH3_128bits_dispatch xxh_x86dispatch.h RAMET_XXH_DISPATCH)
if(RAMET_XXH_DISPATCH)
  set_source_files_properties(src/base/hash.c PROPERTIES COMPILE_DEFINITIONS RT_XXH_DISPATCH)
endif()
