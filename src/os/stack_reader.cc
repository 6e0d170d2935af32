#include "os/stack_reader.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/text.h"
#include "os/processes.h"
#include "os/python_finder.h"
#include "os/shared_library.h"
#include "os/tracing.h"

namespace rankrun::os {
namespace {

constexpr size_t kMaxFrames = 256;

// clang-format off
#define RANKRUN_LIBDW_FUNCTIONS(X) \
  X(dwfl_begin) X(dwfl_end) X(dwfl_report_end) X(dwfl_report_elf) X(dwfl_errmsg) X(dwfl_linux_proc_report) \
  X(dwfl_linux_proc_attach) X(dwfl_linux_proc_find_elf) X(dwfl_standard_find_debuginfo) X(dwfl_getthread_frames) \
  X(dwfl_frame_pc) X(dwfl_addrmodule) X(dwfl_module_info) X(dwfl_module_getelf) X(dwfl_module_addrname) \
  X(dwfl_module_getsrc) X(dwfl_lineinfo) X(dwfl_module_addrdie) X(dwarf_getscopes) X(dwarf_getscopes_die) \
  X(dwarf_tag) X(dwarf_diename) X(dwarf_attr) X(dwarf_formudata) X(dwarf_getsrcfiles) X(dwarf_filesrc)
// clang-format on

struct Libdw {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define RANKRUN_DECLARE(name) decltype(::name)* name = nullptr;
  RANKRUN_LIBDW_FUNCTIONS(RANKRUN_DECLARE)
};

// An address in a file, which is the same in every process that maps it.
struct CodePlace {
  std::string path;
  Dwarf_Addr address = 0;

  auto operator<=>(const CodePlace&) const = default;
};

int find_no_debug_file(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word,
                       char**) {
  return -1;
}

// Works in two steps, so that a process is stopped only briefly: unwind() collects its addresses, and
// describe() names them from the files once it runs again.
class LibdwReader final : public StackReader {
 public:
  explicit LibdwReader(const Libdw& dw)
      : dw_(dw),
        plain_{.find_elf = dw.dwfl_linux_proc_find_elf, .find_debuginfo = find_no_debug_file},
        thorough_{.find_elf = dw.dwfl_linux_proc_find_elf,
                  .find_debuginfo = dw.dwfl_standard_find_debuginfo} {}

  std::vector<Result<Stack>> read(pid_t pid, const std::vector<pid_t>& threads) override {
    const Process process = open(pid);
    std::vector<Result<Stack>> stacks;
    for (const pid_t thread : threads) {
      Walk walk{dw_, own_id_of_thread(pid, thread)};
      const Result<> traced = while_stopped(thread, [&] { unwind(process, thread, walk); });
      stacks.push_back(traced ? name_frames(process, walk) : fail(traced.error()));
    }
    return stacks;
  }

  Result<Stack> read_dying(pid_t pid, pid_t thread) override {
    // Its main thread may have gone already, and with it what /proc tells of the process.
    const Process process = open(process_status(pid).value_or(ProcessStatus{}).state == 'Z' ? thread : pid);
    Walk walk{dw_, own_id_of_thread(pid, thread)};
    unwind(process, thread, walk);
    const auto begins_in_code = [&](const Walk& each) {
      return !each.addresses.empty() && !place_of(process, each.addresses.front()).path.empty();
    };
    if (!begins_in_code(walk) && rewind_bad_call(thread)) {
      Walk from_call{dw_, walk.own_id};
      unwind(process, thread, from_call);
      if (begins_in_code(from_call)) {
        walk.addresses = std::move(from_call.addresses);
        walk.interrupted = from_call.interrupted;
      }
    }
    walk.addresses.erase(walk.addresses.begin(),
                         walk.addresses.begin() + static_cast<ptrdiff_t>(walk.interrupted));
    return name_frames(process, walk);
  }

 private:
  using Session = std::unique_ptr<Dwfl, decltype(&dwfl_end)>;
  struct File {
    Session session;
    Dwfl_Module* module = nullptr;
  };
  struct Process {
    pid_t pid = 0;
    Session session;
    bool is_open = false;
    std::optional<PythonFinder::Interpreter> python;
  };

  // What is found while a thread is stopped.
  struct Walk {
    const Libdw& dw;
    uint32_t own_id = 0;
    std::vector<Dwarf_Addr> addresses;  // innermost first
    size_t interrupted = 0;             // the outermost of them at which a signal came
    std::string problem;
    Result<std::vector<PythonCall>> python_calls;
  };

  static int take_frame(Dwfl_Frame* frame, void* context) {
    Walk& walk = *static_cast<Walk*>(context);
    Dwarf_Addr address = 0;
    bool is_exact = false;
    if (!walk.dw.dwfl_frame_pc(frame, &address, &is_exact)) return DWARF_CB_ABORT;
    if (is_exact) walk.interrupted = walk.addresses.size();
    walk.addresses.push_back(is_exact ? address : address - 1);  // a return address is already past its call
    return walk.addresses.size() < kMaxFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  Process open(pid_t pid) {
    Process process{pid, Session(dw_.dwfl_begin(&plain_), dw_.dwfl_end), false, python_finder_.find(pid)};
    Dwfl* const session = process.session.get();
    process.is_open = dw_.dwfl_linux_proc_report(session, pid) == 0 &&
                      dw_.dwfl_report_end(session, nullptr, nullptr) == 0 &&
                      dw_.dwfl_linux_proc_attach(session, pid, true) == 0;
    return process;
  }

  void unwind(const Process& process, pid_t thread, Walk& walk) const {
    if (process.is_open) dw_.dwfl_getthread_frames(process.session.get(), thread, take_frame, &walk);
    if (walk.addresses.empty())
      walk.problem = process.is_open ? dw_.dwfl_errmsg(-1) : "its memory map cannot be read";
    if (!process.python) return;
    walk.python_calls = process.python->runtime.and_then([&](PythonRuntime runtime) {
      return read_python_calls(memory_of(process.pid), runtime, walk.own_id);
    });
  }

  CodePlace place_of(const Process& process, Dwarf_Addr address) const {
    Dwfl_Module* module = dw_.dwfl_addrmodule(process.session.get(), address);
    Dwarf_Addr bias = 0;
    if (module == nullptr || dw_.dwfl_module_getelf(module, &bias) == nullptr) return {};
    return {dw_.dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr),
            address - bias};
  }

  Result<Stack> name_frames(const Process& process, const Walk& walk) {
    if (walk.addresses.empty()) return fail("its stack cannot be unwound: " + walk.problem);
    const bool shows_python = walk.python_calls && !walk.python_calls->empty();
    Stack stack;
    for (const Dwarf_Addr address : walk.addresses) {
      const CodePlace place = place_of(process, address);
      const bool is_interpreter = process.python && !place.path.empty() && place.path == process.python->path;
      const auto [known, is_new] = described_.try_emplace(place);
      if (is_new) known->second = describe(place, is_interpreter);
      stack.frames.insert(stack.frames.end(), known->second.begin(), known->second.end());
      if (is_interpreter && shows_python) stack.frames.back().kind = Frame::Kind::kInterpreter;
    }
    if (shows_python) stack.frames = join_python_calls(std::move(stack.frames), *walk.python_calls);
    if (!walk.python_calls) stack.remark = walk.python_calls.error().message;
    std::ranges::reverse(stack.frames);
    return stack;
  }

  Dwfl_Module* module_of(const std::string& path) {
    if (const auto known = files_.find(path); known != files_.end()) return known->second.module;
    // The system's separate debug files take long to read, and say little about a user's program.
    const bool is_system_library = path.starts_with("/usr/lib") || path.starts_with("/lib");
    File file{Session(dw_.dwfl_begin(is_system_library ? &plain_ : &thorough_), dw_.dwfl_end)};
    file.module = dw_.dwfl_report_elf(file.session.get(), path.c_str(), path.c_str(), -1, 0, true);
    dw_.dwfl_report_end(file.session.get(), nullptr, nullptr);
    return files_.emplace(path, std::move(file)).first->second.module;
  }

  // More than one frame where functions were inlined. An interpreter's lines take long to read, and are not
  // shown.
  std::vector<Frame> describe(const CodePlace& place, bool is_interpreter) {
    Dwfl_Module* module = place.path.starts_with('/') ? module_of(place.path) : nullptr;
    if (module == nullptr) return {{place.path.starts_with("[vdso") ? "[vdso]" : "?"}};
    std::vector<Frame> frames(1);
    if (Dwfl_Line* line = is_interpreter ? nullptr : dw_.dwfl_module_getsrc(module, place.address)) {
      const char* file = dw_.dwfl_lineinfo(line, nullptr, &frames[0].line, nullptr, nullptr, nullptr);
      frames[0].file = file != nullptr ? file : "";
      add_inlining_callers(module, place.address, frames);
    }
    const char* symbol = dw_.dwfl_module_addrname(module, place.address);
    std::string& name = frames.back().function;
    const std::string readable =
        symbol != nullptr ? readable_name(symbol) : format("{}+{:#x}", base_name(place.path), place.address);
    // Fortran's symbols are such as "solve_" and "MAIN__", but only they tell a routine's module.
    if (name.empty() || !is_fortran_file(frames.back().file) || !readable.ends_with('_')) name = readable;
    return frames;
  }

  Dwarf_Word number_in(Dwarf_Die& entry, unsigned attribute_name) const {
    Dwarf_Attribute attribute{};
    Dwarf_Word number = 0;
    dw_.dwarf_formudata(dw_.dwarf_attr(&entry, attribute_name, &attribute), &number);
    return number;
  }

  void add_inlining_callers(Dwfl_Module* module, Dwarf_Addr address, std::vector<Frame>& frames) const {
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = dw_.dwfl_module_addrdie(module, address, &bias);
    Dwarf_Die* innermost = nullptr;
    Dwarf_Die* scopes = nullptr;
    Dwarf_Files* files = nullptr;
    const bool found = unit != nullptr && dw_.dwarf_getsrcfiles(unit, &files, nullptr) == 0 &&
                       dw_.dwarf_getscopes(unit, address - bias, &innermost) > 0;
    const int count = found ? dw_.dwarf_getscopes_die(innermost, &scopes) : 0;
    for (int i = 0; i < count; ++i) {
      const int tag = dw_.dwarf_tag(&scopes[i]);
      const char* name = dw_.dwarf_diename(&scopes[i]);
      if (tag == DW_TAG_subprogram && name != nullptr) frames.back().function = name;
      if (tag == DW_TAG_subprogram) break;
      if (tag != DW_TAG_inlined_subroutine) continue;
      const char* file = dw_.dwarf_filesrc(files, number_in(scopes[i], DW_AT_call_file), nullptr, nullptr);
      frames.back().function = name != nullptr ? name : "?";
      frames.push_back(
          {"", file != nullptr ? file : "", static_cast<int>(number_in(scopes[i], DW_AT_call_line))});
    }
    std::free(innermost);
    std::free(scopes);
  }

  Libdw dw_;
  Dwfl_Callbacks plain_;  // never looks for a separate debug file
  Dwfl_Callbacks thorough_;
  std::map<std::string, File> files_;
  PythonFinder python_finder_;
  std::map<CodePlace, std::vector<Frame>> described_;
};

}  // namespace

Result<std::unique_ptr<StackReader>> StackReader::create() {
  unsetenv("DEBUGINFOD_URLS");  // libdw would download debug files, which can take minutes
  auto library = SharedLibrary::load({"libdw.so.1"});
  if (!library) return fail("libdw is not installed on its host (libdw1 on Debian, elfutils-libs elsewhere)");
  Libdw dw;
#define RANKRUN_FIND(name) library->find(#name, dw.name);
  RANKRUN_LIBDW_FUNCTIONS(RANKRUN_FIND)
  RANKRUN_TRY(library->check());
  return std::make_unique<LibdwReader>(dw);
}

}  // namespace rankrun::os
