// The ports at which the tasks of a plain srun offer PMI. Such a task may be a script that runs many MPI
// programs, and each of them connects afresh.
//
// WireUp hands over each task's listening socket. A program that connects takes the place of the task's rank
// if that is free: its connection joins the job's PmiSockets. Any other runs by itself, as a LoneProgram.
#pragma once

#include <list>
#include <map>

#include "job/host_job.h"
#include "ranks/lone_program.h"

namespace rankrun::ranks {

class PmiPorts {
 public:
  PmiPorts(os::Loop& loop, const plan::JobSpec& spec, job::HostJob& job, pmi::Server& server,
           PmiSockets& sockets)
      : loop_(loop), spec_(spec), job_(job), server_(server), sockets_(sockets) {}

  void add(Rank rank, os::Fd listener);
  // The program that has the rank's place has finalized, so the next one may have it.
  void note_finalized(Rank rank);
  // The task has exited.
  void close(Rank rank) { ports_.erase(rank); }

 private:
  struct Port {
    Port(PmiPorts& owner, Rank rank, os::Fd listener);

    os::Watch socket;
    uint64_t program_count = 0;
    bool is_place_taken = false;  // by a program that has not finalized
  };

  void admit(Rank rank);
  void warn_of_several_programs(Rank rank);

  os::Loop& loop_;
  const plan::JobSpec& spec_;
  job::HostJob& job_;
  pmi::Server& server_;
  PmiSockets& sockets_;
  std::map<Rank, Port> ports_;
  std::list<LoneProgram> lone_programs_;
};

}  // namespace rankrun::ranks
