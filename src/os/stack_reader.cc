#include "os/stack_reader.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <cstdlib>
#include <map>

#include "base/text.h"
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

std::string readable_name(std::string_view symbol) {
  const std::string name(symbol.substr(0, symbol.find('@')));
  const std::unique_ptr<char, decltype(&std::free)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
      std::free);
  return plain ? plain.get() : name;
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

  Result<std::vector<StackFrame>> read(pid_t pid) override {
    RANKRUN_ASSIGN(const auto places, unwind(pid));
    std::vector<StackFrame> stack;
    for (const CodePlace& place : places) {
      const auto [known, is_new] = described_.try_emplace(place);
      if (is_new) known->second = describe(place);
      stack.insert(stack.end(), known->second.begin(), known->second.end());
    }
    return stack;
  }

 private:
  using Session = std::unique_ptr<Dwfl, decltype(&dwfl_end)>;
  struct File {
    Session session;
    Dwfl_Module* module = nullptr;
  };
  struct Walk {
    const Libdw& dw;
    std::vector<Dwarf_Addr> addresses;
  };

  static int take_frame(Dwfl_Frame* frame, void* context) {
    Walk& walk = *static_cast<Walk*>(context);
    Dwarf_Addr address = 0;
    bool is_exact = false;
    if (!walk.dw.dwfl_frame_pc(frame, &address, &is_exact)) return DWARF_CB_ABORT;
    walk.addresses.push_back(is_exact ? address : address - 1);  // a return address is already past its call
    return walk.addresses.size() < kMaxFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  Result<std::vector<CodePlace>> unwind(pid_t pid) const {
    const Session session(dw_.dwfl_begin(&plain_), dw_.dwfl_end);
    Walk walk{dw_};
    std::string problem;
    RANKRUN_TRY(while_stopped(pid, [&] {
      if (dw_.dwfl_linux_proc_report(session.get(), pid) == 0 &&
          dw_.dwfl_report_end(session.get(), nullptr, nullptr) == 0 &&
          dw_.dwfl_linux_proc_attach(session.get(), pid, true) == 0) {
        dw_.dwfl_getthread_frames(session.get(), pid, take_frame, &walk);
      }
      if (walk.addresses.empty()) problem = dw_.dwfl_errmsg(-1);
    }));
    if (walk.addresses.empty()) return fail("its stack cannot be unwound: " + problem);

    std::vector<CodePlace> places;
    for (const Dwarf_Addr address : walk.addresses) {
      Dwfl_Module* module = dw_.dwfl_addrmodule(session.get(), address);
      Dwarf_Addr bias = 0;
      if (module == nullptr || dw_.dwfl_module_getelf(module, &bias) == nullptr) {
        places.emplace_back();
      } else {
        places.push_back(
            {dw_.dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr),
             address - bias});
      }
    }
    return places;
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

  // More than one frame where functions were inlined.
  std::vector<StackFrame> describe(const CodePlace& place) {
    Dwfl_Module* module = place.path.starts_with('/') ? module_of(place.path) : nullptr;
    if (module == nullptr) return {{place.path.starts_with("[vdso") ? "[vdso]" : "?"}};
    std::vector<StackFrame> frames(1);
    if (Dwfl_Line* line = dw_.dwfl_module_getsrc(module, place.address)) {
      const char* file = dw_.dwfl_lineinfo(line, nullptr, &frames[0].line, nullptr, nullptr, nullptr);
      frames[0].file = file != nullptr ? file : "";
      add_inlining_callers(module, place.address, frames);
    }
    const char* symbol = dw_.dwfl_module_addrname(module, place.address);
    frames.back().function =
        symbol != nullptr ? readable_name(symbol) : format("{}+{:#x}", base_name(place.path), place.address);
    return frames;
  }

  Dwarf_Word number_in(Dwarf_Die& entry, unsigned attribute_name) const {
    Dwarf_Attribute attribute{};
    Dwarf_Word number = 0;
    dw_.dwarf_formudata(dw_.dwarf_attr(&entry, attribute_name, &attribute), &number);
    return number;
  }

  void add_inlining_callers(Dwfl_Module* module, Dwarf_Addr address, std::vector<StackFrame>& frames) const {
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = dw_.dwfl_module_addrdie(module, address, &bias);
    Dwarf_Die* innermost = nullptr;
    Dwarf_Die* scopes = nullptr;
    Dwarf_Files* files = nullptr;
    const bool found = unit != nullptr && dw_.dwarf_getsrcfiles(unit, &files, nullptr) == 0 &&
                       dw_.dwarf_getscopes(unit, address - bias, &innermost) > 0;
    const int count = found ? dw_.dwarf_getscopes_die(innermost, &scopes) : 0;
    for (int i = 0; i < count && dw_.dwarf_tag(&scopes[i]) != DW_TAG_subprogram; ++i) {
      if (dw_.dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine) continue;
      const char* name = dw_.dwarf_diename(&scopes[i]);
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
  std::map<CodePlace, std::vector<StackFrame>> described_;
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
