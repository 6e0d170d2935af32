// For the commands that run another launcher and wait for it: diff, probe and doctor.
#pragma once

namespace rankrun::ctl {

// From now on, Ctrl-C or another ending signal first asks the launchers that rankctl has started to end.
// Killed outright, srun leaves its job in the queue and mpirun its files. Call it before any thread starts.
void pass_on_interruptions();

}  // namespace rankrun::ctl
