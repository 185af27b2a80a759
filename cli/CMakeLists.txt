file(GLOB_RECURSE parts CONFIGURE_DEPENDS *.c)
add_executable(ramet_cli ${parts})
target_include_directories(ramet_cli PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(ramet_cli PRIVATE ramet_internal)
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
