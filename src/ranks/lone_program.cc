#include "ranks/lone_program.h"

namespace rankrun::ranks {

LoneProgram::LoneProgram(os::Loop& loop, std::string id, os::Fd connection)
    : spec_{.id = std::move(id),
            .programs = {{.rank_count = 1}},
            .layout = plan::Layout::from_counts({1}),
            .universe_size = 1},
      server_(spec_, 0, *this),
      socket_(loop, [this](Rank /*rank*/, std::string_view bytes) { return receive(bytes); }) {
  socket_.add(0, std::move(connection));
}

// A program that breaks the protocol loses its connection, and its library says so.
bool LoneProgram::receive(std::string_view bytes) {
  const Result<> served = server_.receive(0, bytes);
  if (!served) socket_.hang_up(0);
  return true;
}

void LoneProgram::call(plan::Call /*call*/, plan::OnReturn done) {
  done({.failure = "this program runs beside another of its task, and so cannot spawn or use names"});
}

void LoneProgram::group_barrier_filled(const pmi::GroupBarrier& barrier, std::string data) {
  server_.complete_group_barrier(barrier, data);
}

}  // namespace rankrun::ranks
