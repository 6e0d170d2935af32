#include "os/own_variables.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/text.h"
#include "os/files.h"
#include "os/host.h"

namespace rankrun::os {
namespace {

// /proc shows the block that exec laid out, whatever setenv has done since. An unprivileged process may move
// that block only by restating its whole memory map.
void show_environment_in_proc(const Environment& environment) {
  const std::string block = join(environment.entries(), std::string_view("\0", 1)) + '\0';
  const std::string status = read_system_file("/proc/self/stat");
  const auto fields = words(std::string_view(status).substr(status.rfind(')') + 1));
  constexpr size_t kFirstField = 3;  // as proc(5) numbers them
  constexpr size_t kLastField = 49;
  if (fields.size() <= kLastField - kFirstField) return;
  const auto field = [&](size_t number) {
    return parse_integer<uint64_t>(fields[number - kFirstField]).value_or(0);
  };
  void* const copy = mmap(nullptr, block.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return;
  block.copy(static_cast<char*>(copy), block.size());
  prctl_mm_map map{.start_code = field(26),
                   .end_code = field(27),
                   .start_data = field(45),
                   .end_data = field(46),
                   .start_brk = field(47),
                   .brk = static_cast<uint64_t>(syscall(SYS_brk, 0)),
                   .start_stack = field(28),
                   .arg_start = field(48),
                   .arg_end = field(49),
                   .env_start = reinterpret_cast<uintptr_t>(copy),
                   .env_end = reinterpret_cast<uintptr_t>(copy) + block.size(),
                   .exe_fd = ~0U};
  if (prctl(PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map, 0) != 0) munmap(copy, block.size());
}

}  // namespace

void replace_own_environment(const Environment& wanted) {
  const Environment current = own_environment();
  if (wanted == current) return;
  for (const std::string& entry : current.entries()) {
    const std::string name(Environment::name_of(entry));
    if (!wanted.has(name)) unsetenv(name.c_str());
  }
  for (const std::string& entry : wanted.entries()) {
    const std::string name(Environment::name_of(entry));
    const auto value = wanted.get(name);
    if (value && value != current.get(name)) setenv(name.c_str(), std::string(*value).c_str(), 1);
  }
  show_environment_in_proc(wanted);
}

void erase_own_variable(const char* name) {
  if (char* value = getenv(name)) explicit_bzero(value, strlen(value));
  unsetenv(name);
}

}  // namespace rankrun::os
