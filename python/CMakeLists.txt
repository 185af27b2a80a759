option(RAMET_PYTHON "Build the Python extension" OFF)
if(NOT RAMET_PYTHON AND NOT SKBUILD)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB extension_sources CONFIGURE_DEPENDS ext/*.c)
add_library(ramet_python MODULE ${extension_sources})
target_include_directories(ramet_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_compile_definitions(ramet_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(ramet_python PRIVATE ramet_internal)
target_link_options(ramet_python PRIVATE
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/ext/exports.map")
set_target_properties(ramet_python PROPERTIES
                      PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/ext/exports.map
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ramet)

if(SKBUILD)
  install(TARGETS ramet_python LIBRARY DESTINATION ramet)
  return()
endif()

# Links to the sources beside the extension make <build>/python importable, and keep it current.
set(package ${CMAKE_CURRENT_BINARY_DIR}/ramet)
file(MAKE_DIRECTORY ${package})
file(GLOB old_entries ${package}/*)
foreach(entry ${old_entries})
  if(IS_SYMLINK ${entry})
    file(REMOVE ${entry})
  endif()
endforeach()
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ramet ramet/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ramet/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

# What pip makes of the scripts in pyproject.toml, beside the command.
foreach(name iceberg serve sql)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/ramet-${name}
       CONTENT "#!${Python_EXECUTABLE}
import sys
sys.path.insert(0, '${CMAKE_CURRENT_BINARY_DIR}')
from ramet._${name}_command import main
main()
"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                        WORLD_EXECUTE)
endforeach()
