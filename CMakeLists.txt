cmake_minimum_required(VERSION 4.4)
project(vulkora VERSION 0.1.0 LANGUAGES C)

set(compiler_version ${CMAKE_C_COMPILER_VERSION})
if(NOT (CMAKE_C_COMPILER_ID STREQUAL "GNU" AND compiler_version VERSION_GREATER_EQUAL 16) AND
   NOT (CMAKE_C_COMPILER_ID STREQUAL "Clang" AND compiler_version VERSION_GREATER_EQUAL 22))
    message(FATAL_ERROR "Vulkora needs GCC 16 or Clang 22, or later, but ${CMAKE_C_COMPILER} is "
                        "${CMAKE_C_COMPILER_ID} ${compiler_version}. Name a newer compiler in the "
                        "variable CC, and configure again with --fresh.")
endif()

option(VULKORA_TESTS "Build the tests" ON)
option(VULKORA_WERROR "Treat warnings as errors" OFF)
option(VULKORA_SANITIZE "Build with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${VULKORA_WERROR})
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_DEFAULT_SOURCE _FILE_OFFSET_BITS=64 VULKORA_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra)
if(VULKORA_SANITIZE)
    add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

function(vulkora_strict_warnings target)
    target_compile_options(${target} PRIVATE
        -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wstrict-prototypes
        -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral -Wvla -Wundef)
endfunction()

# One folder is one library, vulkora_NAME. Headers are included as "folder/file.h".
function(vulkora_library name)
    cmake_parse_arguments(PARSE_ARGN ARG "" "" "SOURCES;LINKS")
    add_library(vulkora_${name} STATIC ${ARG_SOURCES})
    target_include_directories(vulkora_${name} PUBLIC
        ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/trainer ${PROJECT_SOURCE_DIR}/cpu_ref)
    target_link_libraries(vulkora_${name} PUBLIC ${ARG_LINKS})
    vulkora_strict_warnings(vulkora_${name})
endfunction()

# A folder includes lower levels only.
# Level 1
add_subdirectory(trainer/base)
# Level 2
add_subdirectory(trainer/ops)
add_subdirectory(trainer/text)
# Level 3
add_subdirectory(trainer/formats)
# Level 4
add_subdirectory(datasets)
add_subdirectory(cpu_ref/kernels)
add_subdirectory(trainer/model)
add_subdirectory(cpu_ref/reference)
add_subdirectory(trainer/vulkan)
# Level 5
add_subdirectory(cpu_ref/infer)
add_subdirectory(trainer/train)
# Level 6
add_subdirectory(trainer/app)

if(VULKORA_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
