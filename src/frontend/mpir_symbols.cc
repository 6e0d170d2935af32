// This file alone is always compiled with debug information, which the packages keep: tools need the table's
// type.
#include "frontend/mpir_symbols.h"

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

// clang describes a type in full only where an object has it.
[[gnu::used]] static const MPIR_PROCDESC kExample{};

MPIR_PROCDESC* MPIR_proctable = nullptr;
int MPIR_proctable_size = 0;
volatile int MPIR_being_debugged = 0;
volatile int MPIR_debug_state = 0;

// Only their presence counts: this process is no rank, a tool may attach to some of the ranks, and those are
// held before main.
int MPIR_i_am_starter = 0;
int MPIR_partial_attach_ok = 0;
int MPIR_acquired_pre_main = 0;

// The body keeps the call from being optimized away.
[[gnu::noinline]] void MPIR_Breakpoint() { asm volatile("" ::: "memory"); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
