// The policy's part in reading a command line: its defaults for options, and its scripts' say at submission.
//
// The launcher calls request_with_policy(), plans the job, and then calls submit() on that plan.
#pragma once

#include <functional>

#include "frontend/launch_plan.h"
#include "policy/facts.h"

namespace rankrun::frontend {

Result<> apply_options(cli::Request& request, const Environment& caller,
                       const std::vector<policy::OptionSetting>& options);

// Parses the command line over the given defaults.
using RequestParser = std::function<Result<cli::Request>(cli::Request defaults)>;

// The request, with the policy's rules in it. The command line is parsed again if the policy gives defaults,
// since it is the command line that names the policy.
Result<cli::Request> request_with_policy(const RequestParser& parse, const Environment& caller);

// Plans the job, and again if the scripts change it. `pool` and `notes` are as for make_launch_plan(). What
// the scripts print goes to the launch's stderr.
Result<LaunchPlan> plan_with_policy(
    cli::Request& request, const Environment& caller, const plan::Inventory* pool,
    std::vector<std::string>& notes, const std::function<void()>& on_change = [] {});

// Runs the scripts on the planned job, and lets them change `request`. Returns whether they did, and so
// whether the job must be planned again. `messages` gets what they print.
Result<bool> submit(cli::Request& request, const plan::JobSpec& spec, std::vector<std::string>& messages,
                    const std::function<void(policy::Facts&)>& edit_facts = {});

}  // namespace rankrun::frontend
