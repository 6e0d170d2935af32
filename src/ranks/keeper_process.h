// The keeper: the process that prepares one job on one host, starts its ranks and cleans up after them.
//
// It is the ranks' parent and adopts their orphans, so no process of the job can escape it. It is apart from
// the agent for three reasons. Each can clean up when the other is killed. Whatever may block on a file
// happens here, so a stalled file stops no other job and no time limit. And it holds few descriptors, so it
// starts the thousandth rank as cheaply as the first.
//
// These functions are the forked process's whole life. ranks::Keeper is the agent's side.
#pragma once

#include "plan/job_spec.h"
#include "plan/rank_environment.h"
#include "ranks/rank_commands.h"
#include "wire/keeper_messages.h"

namespace rankrun::ranks {

// A keeper's first work, which the agent of a step does itself. It fills in `news`.
Result<RankCommands> prepare_commands(const plan::JobSpec& spec, const plan::HostFacts& host,
                                      wire::KeeperPrepared& news);

// `socket` carries the messages of wire/keeper_messages.h.
void run_keeper(const plan::JobSpec& spec, const plan::HostFacts& host, int socket);

// Takes the place of a keeper that was killed, and had sent `prepared`: runs the epilogs and removes the
// files.
void run_second_keeper(const plan::JobSpec& spec, const plan::HostFacts& host,
                       const wire::KeeperPrepared& prepared, const plan::BindingAgreement& agreement,
                       int socket);

}  // namespace rankrun::ranks
