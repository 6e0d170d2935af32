# Puts the functions that every launch runs side by side. Spread over the whole program, they cost each of its
# processes dozens of page faults and megabytes of resident memory. tools/order-functions makes the list.
include(CheckLinkerFlag)

set(function_list ${PROJECT_SOURCE_DIR}/cmake/launch_functions.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${function_list})
file(STRINGS ${function_list} sections)
list(TRANSFORM sections PREPEND .text.)
list(JOIN sections "\n" sections)

set(order_script ${CMAKE_CURRENT_BINARY_DIR}/function_order.ld)
file(CONFIGURE OUTPUT ${order_script} CONTENT "SECTIONS { .text.launch : { *(\n${sections}\n) } } INSERT BEFORE .text;\n")

# GNU ld and lld read such a script; gold and mold do not.
check_linker_flag(CXX LINKER:-T,${order_script} CAN_ORDER_FUNCTIONS)
if(CAN_ORDER_FUNCTIONS)
  target_link_options(rankrun PRIVATE LINKER:-T,${order_script})
  set_property(TARGET rankrun APPEND PROPERTY LINK_DEPENDS ${order_script})
endif()
