// The world that a policy's Lua sees: facts, `env`, and no way to start a program or write a file.
#pragma once

#include <memory>

#include "policy/facts.h"
#include "policy/lua.h"

namespace rankrun::policy {

// What a script did.
struct ScriptEffects {
  std::vector<Change> changes;
  std::vector<OptionSetting> options;
  std::vector<std::string> messages;  // for the user
};

class Sandbox {
 public:
  static Result<std::unique_ptr<Sandbox>> create(const Facts& facts);
  explicit Sandbox(Lua lua) : lua_(std::move(lua)) {}

  void set_rank(const plan::RankPlace& place);
  Result<LuaValue> evaluate(const std::string& expression, const Environment& environment);
  Result<> check_expression(const std::string& expression);
  Result<> check_script(const Rule& rule);

  // These call the script's functions, if it has them. Errors name the script, and a rejection is one.
  Result<ScriptEffects> run_on_node(const Rule& rule, const Environment& environment);
  // `options` are the values that the script can read. `slurm_job` is what slurm_job_submit is shown of the
  // Slurm job that the launch runs in, if any: the tables `job` and `partitions`.
  Result<ScriptEffects> run_at_submission(const Rule& rule, const Environment& environment, LuaTable options,
                                          LuaTable slurm_job = {});

 private:
  void define_environment();
  void define_script_functions();
  Result<ScriptEffects> run_script(const Rule& rule, const Environment& environment, const LuaValue& options,
                                   const LuaValue& slurm_job = {});
  Result<LuaValue> set_variable(const Lua::Arguments& arguments);
  Result<LuaValue> set_option(const Lua::Arguments& arguments);
  Result<> charge(size_t bytes);

  Lua lua_;
  const Environment* environment_ = nullptr;
  std::optional<Environment> edited_;  // while a script runs
  ScriptEffects effects_;
  size_t effects_size_ = 0;
  std::optional<Error> rejection_;
};

}  // namespace rankrun::policy
