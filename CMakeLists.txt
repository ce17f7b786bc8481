cmake_minimum_required(VERSION 4.4)
project(hopcast LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "hopcast needs GCC 16 or later, not ${CMAKE_CXX_COMPILER_VERSION}; name one in CXX")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The standard headers take longer to compile than most files do.
option(HOPCAST_UNITY "Compile each stage as one unit; turn off for quick rebuilds" ON)
foreach(stage hopcast convert replay)
  file(GLOB_RECURSE own CONFIGURE_DEPENDS ${stage}/native/*.cpp)
  set_source_files_properties(${own} PROPERTIES UNITY_GROUP ${stage})
  list(APPEND sources ${own})
endforeach()

option(HOPCAST_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
if(HOPCAST_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  # Neither sees the use of a value that was never set; a pattern makes it spoil the result.
  add_compile_options(-Og -g1 -D_GLIBCXX_ASSERTIONS -ftrivial-auto-var-init=pattern ${sanitizers})
  add_link_options(${sanitizers})
else()
  set(lto LTO)
endif()

nanobind_add_module(_native NOMINSIZE NOSTRIP ${lto} NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(_native PROPERTIES UNITY_BUILD ${HOPCAST_UNITY} UNITY_BUILD_MODE GROUP)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(_native PRIVATE Threads::Threads)
# Packing fields into vectors by way of the stack stalls the event loop on store forwarding.
target_compile_options(_native PRIVATE -fno-tree-slp-vectorize)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
# Two classes of one name link without complaint, and then share their destructors.
if(DEFINED ENV{CI})
  target_link_options(_native PRIVATE -Werror=odr)
endif()

install(TARGETS _native LIBRARY DESTINATION hopcast)
