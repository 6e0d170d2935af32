#include "job/agent_offer.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/text.h"

namespace rankrun::job {
namespace {

constexpr std::array<uint32_t, 256> kCrcTable = [] {
  constexpr uint32_t kPolynomial = 0x04C11DB7;
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte << 24;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1) ^ ((crc >> 31) != 0 ? kPolynomial : 0);
    table[byte] = crc;
  }
  return table;
}();

uint32_t with_byte(uint32_t crc, uint8_t byte) { return (crc << 8) ^ kCrcTable[(crc >> 24) ^ byte]; }

// The braces make sh read all of it before it runs any, so that what follows on stdin is left for head.
// "set -C" makes the file anew, and "command" keeps a redirection that fails from ending the shell.
// Zeros claim the room first, since another folder can be tried only before the program is on its way.
constexpr std::string_view kCopyingScript = R"sh(
say() { echo; echo "rankrun-copy $*"; }
try() {
  case $1 in /*) ;; *) return 1;; esac
  test -d "$1" || return 1
  file=$1/rankrun-agent-$2
  mask=$(umask); umask 077; set -C
  if { command exec 8>"$file"; } 2>/dev/null; then why=; else why="cannot be written"; fi
  set +C; umask "$mask"
  if test -z "$why"; then
    exec 9<"$file"
    chmod 700 "$file" && test -x "$file" || why="is mounted noexec"
    rm -f "$file"
    test -n "$why" || dd if=/dev/zero bs=65536 count=$((size / 65536 + 1)) >&8 2>/dev/null || why="is full"
    exec 8>&-
  fi
  test -z "$why" || { case $tried in *", $1 $why"*) ;; *) tried="$tried, $1 $why";; esac; return 1; }
}
PATH_BEFORE=$PATH; PATH=$PATH:/usr/bin:/bin; tried=
for tool in uname chmod rm dd head cksum; do
  command -v $tool >/dev/null || { say tool $tool; exit 1; }
done
test "$(uname -sm)" = "$system" || { say system "$(uname -sm)"; exit 1; }
try "$TMPDIR" $1 || try /tmp $2 || try "$XDG_RUNTIME_DIR" $3 || try /var/tmp $4 || try /dev/shm $5 ||
  try "$HOME" $6 || { say folders "${tried#, }"; exit 1; }
say ready "$(getconf GNU_LIBC_VERSION 2>/dev/null)"
head -c $size >/proc/self/fd/9 && test "$(echo $(cksum <&9))" = "$sum $size" || { say damaged; exit 1; }
PATH=$PATH_BEFORE
exec /proc/self/fd/9 $flags
)sh";

constexpr std::string_view kInstallThere =
    "Install there a rankrun of this version that is built for that host, at the same path or at "
    "--agent-path.";

// The loader says "version `GLIBC_2.34' not found", once for each.
std::optional<int> newest_missing_glibc(std::string_view errors) {
  constexpr std::string_view kMark = "`GLIBC_2.";
  std::optional<int> newest;
  for (size_t at = errors.find(kMark); at != std::string_view::npos; at = errors.find(kMark, at + 1)) {
    const std::string_view rest = errors.substr(at + kMark.size());
    newest = std::max(newest, parse_integer<int>(rest.substr(0, rest.find_first_of(".'"))));
  }
  return newest;
}

}  // namespace

void Checksum::add(std::string_view bytes) {
  for (const char c : bytes) crc_ = with_byte(crc_, static_cast<uint8_t>(c));
  size_ += bytes.size();
}

uint32_t Checksum::value() const {
  uint32_t crc = crc_;
  for (uint64_t rest = size_; rest != 0; rest >>= 8) crc = with_byte(crc, static_cast<uint8_t>(rest));
  return ~crc;
}

std::vector<std::string> copying_shell_command() {
  return {"/bin/sh", "-c", "echo; echo rankrun-copy shell; exec /bin/sh -s"};
}

// csh exits with 1 for a command that it cannot find, and so does the loader for a library that is too old.
bool shows_lack_of_agent(int exit_status, std::string_view errors, std::string_view path) {
  return exit_status == kStatusNotFound || exit_status == kStatusNotExecutable ||
         (exit_status == 1 && errors.find(format("{}: ", path)) != std::string_view::npos);
}

std::string copying_script(std::string_view system, const Checksum& program, std::string_view random,
                           std::string_view agent_flags) {
  constexpr size_t kBytesOfName = 8;
  std::string names;
  for (size_t at = 0; at < random.size(); at += kBytesOfName)
    names += " " + to_hex(random.substr(at, kBytesOfName));
  return format("{{ system='{}' size={} sum={} flags='{}'; set --{}{}}}\n", system, program.size(),
                program.value(), agent_flags, names, kCopyingScript);
}

std::optional<std::string_view> copy_remark(std::string_view output, std::string_view what) {
  const std::string mark = format("\nrankrun-copy {}", what);
  const size_t begin = output.rfind(mark);
  if (begin == std::string_view::npos) return std::nullopt;
  const std::string_view rest = output.substr(begin + mark.size());
  const size_t end = rest.find('\n');
  return end == std::string_view::npos ? std::nullopt : std::optional(trim(rest.substr(0, end)));
}

std::optional<Error> explain_failed_copy(std::string_view output, std::string_view errors,
                                         std::string_view system) {
  const auto because = [](const std::string& reason, std::string_view advice) {
    return Error{"this build of rankrun is not there, and " + reason, std::string(advice)};
  };
  if (const auto theirs = copy_remark(output, "system"))
    return because(
        format("a copy cannot run: its architecture is {}, and this one is {}", printable(*theirs), system),
        kInstallThere);
  if (const auto tool = copy_remark(output, "tool"))
    return because(format("it cannot be copied without the command {}", in_quotes(*tool)),
                   "Install that, or rankrun, there.");
  if (const auto folders = copy_remark(output, "folders"))
    return because(
        "no folder can take a copy: " + printable(*folders, 1000),
        "Have its login set TMPDIR to a folder from which programs may run, or install rankrun there.");
  if (copy_remark(output, "damaged"))
    return because("its copy arrived damaged, and was not run",
                   "Check that the disk has room, and that the command passes stdin on unchanged.");
  const auto libc = copy_remark(output, "ready");
  if (!libc) return std::nullopt;
  if (const auto minor = newest_missing_glibc(errors))
    return because(format("a copy cannot run: it needs glibc 2.{}, and the host has {}", *minor,
                          libc->empty() ? "an older libc" : "the older " + printable(*libc)),
                   kInstallThere);
  if (libc->empty()) return because("a copy cannot run: the host's libc is not glibc", kInstallThere);
  return std::nullopt;
}

}  // namespace rankrun::job
