# A user's project.
cmake_minimum_required(VERSION 3.19)
project(user CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(adverb ${WANTED} REQUIRED)
find_package(adverb REQUIRED) # as a second subproject would

add_executable(messaging messaging.cpp)
target_link_libraries(messaging adverb::adverb)
add_executable(device device.cpp)
target_link_libraries(device adverb::device)
