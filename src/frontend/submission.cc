#include "frontend/submission.h"

#include <unistd.h>

#include <algorithm>

#include "cli/command_line.h"
#include "frontend/slurm_submission.h"
#include "os/fd.h"
#include "os/users.h"
#include "policy/built_in.h"
#include "policy/sandbox.h"
#include "policy/traced_environment.h"

namespace rankrun::frontend {
namespace {

policy::LuaTable readable_options(const cli::Request& request) {
  using policy::LuaValue;
  const auto seconds = [](Duration time) { return LuaValue(std::chrono::duration<double>(time).count()); };
  const auto text = [](const std::string& value) { return value.empty() ? LuaValue() : LuaValue(value); };
  return {{"timeout", request.timeout ? seconds(*request.timeout) : LuaValue()},
          {"grace", seconds(request.grace.time)},
          {"start_timeout", seconds(request.tree.start_timeout)},
          {"lost_timeout", seconds(request.tree.lost_timeout)},
          {"iface", text(request.tree.interface)},
          {"keep_going", request.keep_going},
          {"transport", text(request.policy.input.transport)},
          {"transport_iface", text(request.policy.input.transport_interface)},
          {"fast_start", request.policy.input.fast_start}};
}

bool any_script_mentions(const std::vector<plan::Rule>& rules, std::string_view text) {
  return std::ranges::any_of(
      rules, [&](const plan::Rule& rule) { return rule.script.find(text) != std::string::npos; });
}

// Empty outside a Slurm job, or if no script would look at it.
policy::LuaTable slurm_job_for_scripts(const plan::JobSpec& spec, std::vector<std::string>& messages) {
  const Environment& caller = spec.inherited.environment;
  const bool is_in_job = !caller.get("SLURM_JOB_ID").value_or("").empty();
  if (!is_in_job || !any_script_mentions(spec.policy.rules, "slurm_job_submit")) return {};
  auto described = describe_slurm_job(caller, any_script_mentions(spec.policy.rules, "script"));
  if (described) return std::move(*described);
  messages.push_back("warning: slurm_job_submit sees only this launch, and not Slurm's job: " +
                     described.error().message);
  return {};
}

}  // namespace

Result<> apply_options(cli::Request& request, const Environment& caller,
                       const std::vector<policy::OptionSetting>& options) {
  for (const policy::OptionSetting& option : options) {
    cli::Request ignored;  // a switch that is off must still be one
    const auto applied =
        cli::apply_option(option.is_off ? ignored : request, caller, option.name, option.value);
    if (!applied) return fail(located(option.origin, applied.error()));
  }
  return {};
}

Result<cli::Request> request_with_policy(const RequestParser& parse, const Environment& caller) {
  RANKRUN_ASSIGN(cli::Request request, parse({}));
  if (request.action != cli::Request::Action::kLaunch) return request;
  RANKRUN_ASSIGN(policy::Policy loaded, policy::load_policy(caller, request.policy.files));
  if (!loaded.options.empty()) {
    cli::Request defaults;
    RANKRUN_TRY(apply_options(defaults, caller, loaded.options));
    RANKRUN_ASSIGN(request, parse(std::move(defaults)));
  }
  plan::PolicyInput& input = request.policy.input;
  input.rules = std::move(loaded.rules);
  input.site_directory = policy::site_directory(caller);
  input.explained = request.policy.explained;
  return request;
}

Result<LaunchPlan> plan_with_policy(cli::Request& request, const Environment& caller,
                                    const plan::Inventory* pool, std::vector<std::string>& notes,
                                    const std::function<void()>& on_change) {
  RANKRUN_ASSIGN(LaunchPlan plan, make_launch_plan(request, caller, pool, notes));
  std::vector<std::string> messages;
  const auto changed = submit(request, *plan.spec, messages);
  for (const std::string& message : messages) os::write_all(request.standard_fds[1], render({message}));
  if (!changed) return fail(changed.error());
  if (*changed) {
    on_change();
    notes.clear();
    RANKRUN_ASSIGN(plan, make_launch_plan(request, caller, pool, notes));
  }
  RANKRUN_TRY(policy::check_transport(*plan.spec));
  return plan;
}

Result<bool> submit(cli::Request& request, const plan::JobSpec& spec, std::vector<std::string>& messages,
                    const std::function<void(policy::Facts&)>& edit_facts) {
  const auto is_script = [](const plan::Rule& rule) { return !rule.script.empty(); };
  if (std::ranges::none_of(spec.policy.rules, is_script)) return false;
  policy::Facts facts{policy::job_facts(spec, spec.programs.front())};
  policy::read_user(facts.job, getuid(), os::own_groups());
  if (edit_facts) edit_facts(facts);
  RANKRUN_ASSIGN(const auto sandbox, policy::Sandbox::create(facts));
  Environment environment = spec.inherited.environment;
  plan::apply_edits(environment, spec.programs.front().edits);

  const policy::LuaTable slurm_job = slurm_job_for_scripts(spec, messages);
  std::vector<plan::Rule> rules;
  bool changed = false;
  for (const plan::Rule& rule : spec.policy.rules) {
    if (is_script(rule)) {
      RANKRUN_ASSIGN(auto effects,
                     sandbox->run_at_submission(rule, environment, readable_options(request), slurm_job));
      messages.insert(messages.end(), effects.messages.begin(), effects.messages.end());
      RANKRUN_TRY(apply_options(request, spec.inherited.environment, effects.options));
      changed |= !effects.options.empty() || !effects.changes.empty();
      for (const plan::Change& change : effects.changes) policy::apply_change(environment, change);
      rules.push_back({.origin = rule.origin,
                       .layer = rule.layer,
                       .from_submission = true,
                       .changes = std::move(effects.changes)});
    }
    rules.push_back(rule);
  }
  request.policy.input.rules = std::move(rules);
  return changed;
}

}  // namespace rankrun::frontend
