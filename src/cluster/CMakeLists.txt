# A program of its own, so that the ordinary one needs no MPI.
pkg_check_modules(ompi ompi>=5)
if(NOT ompi_FOUND OR SKBUILD)
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(plimsoll-cluster ${sources})
target_include_directories(plimsoll-cluster SYSTEM PRIVATE ${ompi_INCLUDE_DIRS})
target_link_libraries(plimsoll-cluster PRIVATE plimsoll_cli ${ompi_LINK_LIBRARIES})
