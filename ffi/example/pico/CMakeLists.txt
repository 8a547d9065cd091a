# The firmware for a Raspberry Pi Pico or Pico 2. DEVICE is a folder with its layout.h and recordings.inc.
#
#   cmake -B build -DPICO_SDK_PATH=... -DPICO_BOARD=pico2 -DDEVICE=...

cmake_minimum_required(VERSION 3.16)
include(${PICO_SDK_PATH}/pico_sdk_init.cmake)
project(firmware C CXX ASM)
pico_sdk_init()

add_subdirectory(../.. hushsum)

add_executable(firmware main.c ../learner.c ../network.c ../slip.c)
target_include_directories(firmware PRIVATE .. ../boards ${DEVICE})
target_link_libraries(firmware PRIVATE hushsum::hushsum hardware_uart pico_rand pico_stdlib m)
# It is all C, so it needs no libstdc++.
set_target_properties(firmware PROPERTIES LINKER_LANGUAGE C)
pico_add_extra_outputs(firmware)
