# The vector code is all in the pinned headers. Debian's older library only finds out what the CPU can do.
add_library(hwy::hwy SHARED IMPORTED)
set_target_properties(hwy::hwy PROPERTIES IMPORTED_LOCATION ${debian_libraries}/libhwy.so.1)
