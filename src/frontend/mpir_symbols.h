// MPIR: the symbols by which a parallel debugger finds a launcher's ranks. The MPI Forum's "MPIR Process
// Acquisition Interface" gives their names and types. frontend::ProcessTable fills them in.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

struct MPIR_PROCDESC {
  char* host_name;
  char* executable_name;
  int pid;
};

extern MPIR_PROCDESC* MPIR_proctable;
extern int MPIR_proctable_size;
extern volatile int MPIR_being_debugged;  // the debugger sets it
extern volatile int MPIR_debug_state;     // 1 once the table is whole

void MPIR_Breakpoint();
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
