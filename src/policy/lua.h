// A Lua interpreter with a budget of time and memory. The library is loaded on first use.
//
// The owner sets globals, defines the functions that Lua may call, and then runs chunks. Values cross as
// copies, in LuaValue. policy/sandbox.h builds the world that a policy sees on top of this.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/text.h"

namespace rankrun::policy {

inline constexpr Duration kLuaTime = std::chrono::seconds(1);  // for each run
inline constexpr size_t kLuaMemory = size_t{32} << 20;

struct LuaField;
using LuaTable = std::vector<LuaField>;
// A table or function that came from Lua.
struct LuaOpaque {
  std::string type;
};
using LuaValue = std::variant<std::monostate, bool, int64_t, double, std::string, LuaTable, LuaOpaque>;
struct LuaField {
  std::string key;  // empty: the next of a sequence
  LuaValue value;
};

// As a variable's value: 16.0 is "16". The error says what it is instead: "nil", "a table".
Result<std::string> variable_text(const LuaValue& value);

class Lua {
 public:
  using Arguments = std::vector<LuaValue>;
  using Function = std::function<Result<LuaValue>(const Arguments&)>;

  // It has the basic, string, table, math, utf8 and os libraries whole: the first chunk must prune them.
  static Result<Lua> create();
  Lua(Lua&&) noexcept;
  Lua& operator=(Lua&&) noexcept;
  ~Lua();

  void set(const char* global, const LuaValue& value);
  void define(const char* global, Function function);
  // Gives the first result. `name` starts with '@' for a file, or '='. After a failure, run nothing more.
  Result<LuaValue> run(std::string_view code, const std::string& name, const Arguments& arguments = {});
  Result<> check_syntax(std::string_view code, const std::string& name);
  // In a Function: "file:line" of the innermost file that is running.
  std::string caller() const;

  struct State;

 private:
  explicit Lua(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace rankrun::policy
