# Each test_*.c is one cmocka program. They share the archive of helpers in support/.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC ramet_internal PkgConfig::CMOCKA)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
target_link_options(test_simulator PRIVATE LINKER:--wrap=rt_draft_check_barrier,--wrap=rt_draft_rebase)
foreach(safeguard transfer_is_current gate_pass roots_update contains sharing_limit
        sharing_each_base transfer_pin transfer_agree past_save transfer_history log_sync)
  target_link_options(test_remote_simulator PRIVATE LINKER:--wrap=rt_${safeguard})
endforeach()
