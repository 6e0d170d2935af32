#include "policy/lua.h"

#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <list>
#include <lua.hpp>

#include "os/shared_library.h"
#include "policy/watchdog.h"

namespace rankrun::policy {

// clang-format off
#define RANKRUN_LUA_FUNCTIONS(X)                                                                          \
  X(lua_newstate) X(lua_settop) X(lua_gettop) X(lua_type) X(lua_typename) X(lua_toboolean) X(lua_isinteger) \
  X(lua_tointegerx) X(lua_tonumberx) X(lua_tolstring) X(lua_touserdata) X(lua_pushnil) X(lua_pushboolean)  \
  X(lua_pushinteger) X(lua_pushnumber) X(lua_pushlstring) X(lua_pushlightuserdata) X(lua_pushcclosure)     \
  X(lua_createtable) X(lua_setfield) X(lua_rawseti) X(lua_rawgeti) X(lua_rawset) X(lua_pcallk) X(lua_error) \
  X(lua_getstack) X(lua_getinfo) X(luaL_loadbufferx) X(luaL_requiref) X(luaopen_base)            \
  X(luaopen_string) X(luaopen_table) X(luaopen_math) X(luaopen_utf8) X(luaopen_os) \
  X(lua_getfield) X(lua_pushvalue) X(lua_rotate)
// clang-format on

struct LuaApi {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define RANKRUN_DECLARE(name) decltype(::name)* name = nullptr;
  RANKRUN_LUA_FUNCTIONS(RANKRUN_DECLARE)
#undef RANKRUN_DECLARE
};

static Result<LuaApi> load_lua_api() {
  auto library = os::SharedLibrary::load({"liblua5.4.so.0", format("{}/liblua5.4.so", RANKRUN_LUA_LIBDIR),
                                          "liblua-5.4.so", "liblua5.4.so.5", "liblua.so.5.4"});
  if (!library)
    return fail("the policy uses Lua, which cannot be loaded: " + library.error().message,
                "Install Lua 5.4's library on that host.");
  LuaApi api;
#define RANKRUN_FIND(name) library->find(#name, api.name);
  RANKRUN_LUA_FUNCTIONS(RANKRUN_FIND)
#undef RANKRUN_FIND
  RANKRUN_TRY(library->check());
  return api;
}

// Every block is on a list, so that an interpreter which was left by a jump can be freed without running it.
struct alignas(std::max_align_t) LuaBlock {
  LuaBlock* previous;
  LuaBlock* next;

  void unlink() const {
    previous->next = next;
    next->previous = previous;
  }
  void link_after(LuaBlock& head) {
    previous = &head;
    next = head.next;
    head.next = next->previous = this;
  }
};

struct Lua::State {
  State(const LuaApi& functions, std::unique_ptr<Watchdog> guard)
      : api(functions), watchdog(std::move(guard)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    for (LuaBlock* block = blocks.next; block != &blocks;) std::free(std::exchange(block, block->next));
  }

  static void* allocate(void* self, void* memory, size_t old_size, size_t size) {
    State& state = *static_cast<State*>(self);
    const Watchdog::Pause pause(*state.watchdog);
    if (memory == nullptr) old_size = 0;
    if (state.limited && size > old_size && state.used - old_size + size > kLuaMemory) return nullptr;
    LuaBlock* const old = memory == nullptr ? nullptr : static_cast<LuaBlock*>(memory) - 1;
    LuaBlock* block = nullptr;
    if (size > 0) {
      block = static_cast<LuaBlock*>(std::malloc(sizeof(LuaBlock) + size));
      if (block == nullptr) return nullptr;
      block->link_after(state.blocks);
      std::copy_n(static_cast<char*>(memory), std::min(size, old_size), reinterpret_cast<char*>(block + 1));
    }
    if (old != nullptr) old->unlink();
    std::free(old);
    state.used = state.used - old_size + size;
    return block == nullptr ? nullptr : block + 1;
  }

  void push(const LuaValue& value) {
    if (const auto* flag = std::get_if<bool>(&value)) {
      api.lua_pushboolean(lua, *flag ? 1 : 0);
    } else if (const auto* integer = std::get_if<int64_t>(&value)) {
      api.lua_pushinteger(lua, *integer);
    } else if (const auto* number = std::get_if<double>(&value)) {
      api.lua_pushnumber(lua, *number);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      api.lua_pushlstring(lua, text->data(), text->size());
    } else if (const auto* table = std::get_if<LuaTable>(&value)) {
      api.lua_createtable(lua, 0, 0);
      lua_Integer length = 0;
      for (const LuaField& field : *table) {
        push(field.value);
        if (field.key.empty()) {
          api.lua_rawseti(lua, -2, ++length);
        } else {
          api.lua_setfield(lua, -2, field.key.c_str());
        }
      }
    } else {
      api.lua_pushnil(lua);
    }
  }

  LuaValue value_at(int index) const {
    const int type = api.lua_type(lua, index);
    if (type == LUA_TNIL || type == LUA_TNONE) return {};
    if (type == LUA_TBOOLEAN) return api.lua_toboolean(lua, index) != 0;
    if (api.lua_isinteger(lua, index) != 0) return int64_t{api.lua_tointegerx(lua, index, nullptr)};
    if (type == LUA_TNUMBER) return api.lua_tonumberx(lua, index, nullptr);
    if (type != LUA_TSTRING) return LuaOpaque{api.lua_typename(lua, type)};
    size_t size = 0;
    const char* text = api.lua_tolstring(lua, index, &size);
    return std::string(text, size);
  }

  // Raw, since a metamethod must not run outside the budget.
  void set_global(std::string_view name, const std::function<void()>& push_value) {
    api.lua_rawgeti(lua, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
    api.lua_pushlstring(lua, name.data(), name.size());
    push_value();
    api.lua_rawset(lua, -3);
    api.lua_settop(lua, 0);
  }

  // Leaves the result or the error on the stack. Nothing here may jump, so the limits are lifted meanwhile.
  bool serve(const Function& function) {
    const Watchdog::Pause pause(*watchdog);
    limited = false;
    Arguments arguments;
    for (int index = 1; index <= api.lua_gettop(lua); ++index) arguments.push_back(value_at(index));
    auto result = function(arguments);
    if (used > 2 * kLuaMemory) result = fail("not enough memory");
    push(result ? *result : LuaValue(result.error().message));
    limited = true;
    return result.has_value();
  }

  static int call_binding(lua_State* lua) {
    // An upvalue cannot be read without the library's functions, which the extra space leads to.
    State& state = **static_cast<State**>(lua_getextraspace(lua));
    const auto* function = static_cast<Function*>(state.api.lua_touserdata(lua, lua_upvalueindex(1)));
    const bool succeeded = state.serve(*function);
    state.watchdog->leave_if_overdue();
    return succeeded ? 1 : state.api.lua_error(lua);
  }

  // Calls the library function that is its upvalue, with the watchdog paused.
  static int call_unwatched(lua_State* lua) {
    State& state = **static_cast<State**>(lua_getextraspace(lua));
    state.api.lua_pushvalue(lua, lua_upvalueindex(1));
    state.api.lua_rotate(lua, 1, 1);
    int status = LUA_OK;
    {
      const Watchdog::Pause pause(*state.watchdog);
      status = state.api.lua_pcallk(lua, state.api.lua_gettop(lua) - 1, 1, 0, 0, nullptr);
    }
    state.watchdog->leave_if_overdue();
    return status == LUA_OK ? 1 : state.api.lua_error(lua);
  }

  Error take_error(int status) const {
    if (status == LUA_ERRMEM)
      return {format("it needs more than the {} MiB that Lua may use", kLuaMemory >> 20)};
    constexpr size_t kLongestMessage = 1000;
    return {printable(variable_text(value_at(-1)).value_or("it raised an error"), kLongestMessage)};
  }

  const LuaApi& api;
  std::unique_ptr<Watchdog> watchdog;
  lua_State* lua = nullptr;
  LuaBlock blocks{&blocks, &blocks};
  size_t used = 0;
  bool limited = false;  // only inside a protected call, since running out elsewhere would abort
  std::list<Function> bindings;
};

Result<std::string> variable_text(const LuaValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) {
    if (text->find('\0') != std::string::npos) return fail("text with a NUL byte");
    return *text;
  }
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  if (const auto* number = std::get_if<double>(&value)) {
    constexpr double kLargestWhole = 9e18;
    if (!std::isfinite(*number)) return fail(std::isnan(*number) ? "not a number" : "infinite");
    const auto whole = std::abs(*number) < kLargestWhole ? static_cast<int64_t>(*number) : 0;
    return static_cast<double>(whole) == *number ? std::to_string(whole) : format("{:.14g}", *number);
  }
  if (const auto* flag = std::get_if<bool>(&value)) return fail(*flag ? "true" : "false");
  if (const auto* opaque = std::get_if<LuaOpaque>(&value)) return fail("a " + opaque->type);
  return fail("nil");
}

Lua::Lua(std::unique_ptr<State> state) : state_(std::move(state)) {}
Lua::Lua(Lua&&) noexcept = default;
Lua& Lua::operator=(Lua&&) noexcept = default;
Lua::~Lua() = default;

Result<Lua> Lua::create() {
  static const Result<LuaApi> kApi = load_lua_api();
  if (!kApi) return fail(kApi.error());
  const LuaApi& api = *kApi;
  RANKRUN_ASSIGN(auto watchdog, Watchdog::create());
  auto state = std::make_unique<State>(api, std::move(watchdog));
  state->lua = api.lua_newstate(State::allocate, state.get());
  if (state->lua == nullptr) return fail("cannot start Lua: there is not enough memory");
  *static_cast<State**>(lua_getextraspace(state->lua)) = state.get();
  for (const auto& [name, open] : {std::pair{"_G", api.luaopen_base},
                                   {"string", api.luaopen_string},
                                   {"table", api.luaopen_table},
                                   {"math", api.luaopen_math},
                                   {"utf8", api.luaopen_utf8},
                                   {"os", api.luaopen_os}}) {
    api.luaL_requiref(state->lua, name, open, 1);
  }
  // These take the C library's lock on the time zone, which a jump out of them would leave held. The last
  // library, os, is on top of the stack.
  for (const char* name : {"time", "date"}) {
    api.lua_getfield(state->lua, -1, name);
    api.lua_pushcclosure(state->lua, State::call_unwatched, 1);
    api.lua_setfield(state->lua, -2, name);
  }
  api.lua_settop(state->lua, 0);
  return Lua(std::move(state));
}

void Lua::set(const char* global, const LuaValue& value) {
  state_->set_global(global, [&] { state_->push(value); });
}

void Lua::define(const char* global, Function function) {
  State& state = *state_;
  state.bindings.push_back(std::move(function));
  state.set_global(global, [&] {
    state.api.lua_pushlightuserdata(state.lua, &state.bindings.back());
    state.api.lua_pushcclosure(state.lua, State::call_binding, 1);
  });
}

Result<> Lua::check_syntax(std::string_view code, const std::string& name) {
  State& state = *state_;
  state.api.lua_settop(state.lua, 0);
  const int status =
      state.api.luaL_loadbufferx(state.lua, std::to_address(code.begin()), code.size(), name.c_str(), "t");
  if (status != LUA_OK) return fail(state.take_error(status));
  return {};
}

Result<LuaValue> Lua::run(std::string_view code, const std::string& name, const Arguments& arguments) {
  RANKRUN_TRY(check_syntax(code, name));  // leaves the chunk on the stack
  struct Call {
    State& state;
    int status = LUA_OK;
  } call{*state_};
  for (const LuaValue& argument : arguments) state_->push(argument);
  const auto work = [](void* pointer) {
    auto& [state, status] = *static_cast<Call*>(pointer);
    state.limited = true;
    status = state.api.lua_pcallk(state.lua, state.api.lua_gettop(state.lua) - 1, 1, 0, 0, nullptr);
    state.limited = false;
  };
  if (!state_->watchdog->run(kLuaTime, work, &call))
    return fail(format("it ran past the {} that Lua may take", seconds_text(kLuaTime)),
                "Look for an endless loop.");
  if (call.status != LUA_OK) return fail(state_->take_error(call.status));
  return state_->value_at(-1);
}

std::string Lua::caller() const {
  lua_Debug frame{};
  for (int level = 0; state_->api.lua_getstack(state_->lua, level, &frame) != 0; ++level) {
    state_->api.lua_getinfo(state_->lua, "Sl", &frame);
    if (frame.source[0] == '@') return format("{}:{}", frame.source + 1, frame.currentline);
  }
  return {};
}

}  // namespace rankrun::policy
