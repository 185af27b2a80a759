# zlib is here because libdeflate cannot inflate a stream piece by piece.
pkg_check_modules(RAMET_ZLIB REQUIRED IMPORTED_TARGET zlib)

# Everything but main, so that fuzzers can link the readers.
file(GLOB_RECURSE parts CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM parts ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(ramet_cli_parts STATIC ${parts})
target_include_directories(ramet_cli_parts PUBLIC ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(ramet_cli_parts PUBLIC ramet_internal PkgConfig::RAMET_ZLIB)

add_executable(ramet_cli main.c)
target_link_libraries(ramet_cli PRIVATE ramet_cli_parts)
set_target_properties(ramet_cli PROPERTIES OUTPUT_NAME ramet
                                           RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(SKBUILD)
  install(TARGETS ramet_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()
install(TARGETS ramet_cli)

# The command writes its own manual and completions, which a cross build cannot run it for.
function(ramet_generate file destination)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/generated/${file})
  add_custom_command(OUTPUT ${output} COMMAND ramet_cli ${ARGN} > ${output} DEPENDS ramet_cli)
  add_custom_target(ramet_generate_${file} ALL DEPENDS ${output})
  install(FILES ${output} DESTINATION ${destination})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/generated)
  ramet_generate(ramet.1 ${CMAKE_INSTALL_MANDIR}/man1 manual)
  ramet_generate(ramet ${CMAKE_INSTALL_DATADIR}/bash-completion/completions completion bash)
  ramet_generate(_ramet ${CMAKE_INSTALL_DATADIR}/zsh/site-functions completion zsh)
  ramet_generate(ramet.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d completion fish)
endif()
