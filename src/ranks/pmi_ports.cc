#include "ranks/pmi_ports.h"

#include "job/exit_rule.h"
#include "os/network.h"
#include "os/tcp_table.h"

namespace rankrun::ranks {

PmiPorts::Port::Port(PmiPorts& owner, Rank rank, os::Fd listener)
    : socket(owner.loop_, std::move(listener), [&owner, rank] { owner.admit(rank); }) {}

void PmiPorts::add(Rank rank, os::Fd listener) { ports_.try_emplace(rank, *this, rank, std::move(listener)); }

void PmiPorts::note_finalized(Rank rank) {
  if (const auto port = ports_.find(rank); port != ports_.end()) port->second.is_place_taken = false;
}

void PmiPorts::admit(Rank rank) {
  Port& port = ports_.at(rank);
  Result<os::Fd> connection = os::accept_from(port.socket.fd());
  if (!connection) {
    port.socket.close();
    job_.failed(rank, connection.error());
    return;
  }
  if (!*connection || !os::is_from_own_user(connection->get())) return;
  os::send_without_delay(connection->get());
  ++port.program_count;
  const bool has_peers = spec_.layout.size() > 1;
  if (has_peers && port.program_count == 2) warn_of_several_programs(rank);

  sockets_.read_what_waits(rank);
  if (!port.is_place_taken) {
    port.is_place_taken = true;
    sockets_.finish(rank);
    server_.restart(rank);
    sockets_.add(rank, std::move(*connection));
  } else if (has_peers && !sockets_.is_connected(rank)) {
    job_.failed(rank, {"its MPI program ended without finalizing, so the other ranks cannot finish",
                       std::string(job::kAdviceForSeparateTasks)});
  } else {
    lone_programs_.remove_if([](const LoneProgram& program) { return program.is_over(); });
    lone_programs_.emplace_back(loop_, format("{}.{}.{}", spec_.id, rank, port.program_count),
                                std::move(*connection));
  }
}

// Nothing tells a script that wraps one rank from a script that means its programs to run alone.
void PmiPorts::warn_of_several_programs(Rank rank) {
  const Error warning{
      format("task {} runs several MPI programs, and the step's tasks form one MPI job of {} ranks", rank,
             spec_.layout.size()),
      std::string(job::kAdviceForSeparateTasks)};
  job_.report(
      wire::LibraryMessage{.rank = rank, .topic = "several MPI programs in a task", .text = render(warning)});
}

}  // namespace rankrun::ranks
