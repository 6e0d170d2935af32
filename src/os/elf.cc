#include "os/elf.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "os/files.h"
#include "os/spawn.h"

namespace rankrun::os {
namespace {

constexpr size_t kMaxEntries = 512;
constexpr size_t kLongestName = 4096;

// As many of `count` records at `offset` as the file holds, up to `most`.
template <class T>
std::vector<T> read_table(const std::string& path, uint64_t offset, size_t count, size_t most = kMaxEntries) {
  const std::string bytes = read_part(path, offset, std::min(count, most) * sizeof(T));
  std::vector<T> table(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(table.data()), table.size() * sizeof(T));
  return table;
}

std::string read_name(const std::string& path, uint64_t offset) {
  const std::string bytes = read_part(path, offset, kLongestName);
  return bytes.substr(0, bytes.find('\0'));
}

std::vector<Elf64_Phdr> segments_of(const std::string& path) {
  const auto header = read_table<Elf64_Ehdr>(path, 0, 1);
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      header[0].e_ident[EI_CLASS] != ELFCLASS64)
    return {};
  return read_table<Elf64_Phdr>(path, header[0].e_phoff, header[0].e_phnum);
}

}  // namespace

std::optional<std::string> elf_loader(const std::string& path) {
  for (const Elf64_Phdr& segment : segments_of(path)) {
    if (segment.p_type == PT_INTERP) return read_name(path, segment.p_offset);
  }
  return std::nullopt;
}

std::vector<std::string> elf_needed(const std::string& path) {
  const auto segments = segments_of(path);
  std::vector<Elf64_Dyn> entries;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_DYNAMIC)
      entries = read_table<Elf64_Dyn>(path, segment.p_offset, segment.p_filesz / sizeof(Elf64_Dyn));
  }
  // The table of names is given by its address in memory. The segment that holds it tells its place in the
  // file.
  uint64_t names_offset = 0;
  for (const Elf64_Dyn& entry : entries) {
    for (const Elf64_Phdr& segment : segments) {
      if (entry.d_tag != DT_STRTAB || segment.p_type != PT_LOAD) continue;
      const uint64_t offset_in_segment = entry.d_un.d_ptr - segment.p_vaddr;
      if (offset_in_segment < segment.p_filesz) names_offset = segment.p_offset + offset_in_segment;
    }
  }
  std::vector<std::string> needed;
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag == DT_NEEDED) needed.push_back(read_name(path, names_offset + entry.d_un.d_val));
  }
  return needed;
}

std::optional<uint64_t> elf_symbol(const std::string& path, std::string_view name) {
  constexpr size_t kMaxSymbols = 65536;
  constexpr size_t kMaxNameBytes = size_t{4} << 20;
  const auto header = read_table<Elf64_Ehdr>(path, 0, 1);
  if (header.empty() || segments_of(path).empty()) return std::nullopt;
  const auto sections = read_table<Elf64_Shdr>(path, header[0].e_shoff, header[0].e_shnum);
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return std::nullopt;
  const Elf64_Shdr& strings = sections[table->sh_link];
  const std::string names =
      read_part(path, strings.sh_offset, std::min<size_t>(strings.sh_size, kMaxNameBytes));
  for (const Elf64_Sym& symbol :
       read_table<Elf64_Sym>(path, table->sh_offset, table->sh_size / sizeof(Elf64_Sym), kMaxSymbols)) {
    if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < names.size() && &names[symbol.st_name] == name)
      return symbol.st_value;
  }
  return std::nullopt;
}

uint64_t elf_first_address(const std::string& path) {
  for (const Elf64_Phdr& segment : segments_of(path)) {
    if (segment.p_type == PT_LOAD) return segment.p_vaddr - segment.p_offset;
  }
  return 0;
}

std::map<std::string, std::string> resolve_libraries(const std::string& path, const Environment& environment,
                                                     const std::string& directory,
                                                     std::set<std::string>* too_old) {
  constexpr Duration kPatience = std::chrono::seconds(5);
  constexpr size_t kLongestListing = size_t{1} << 20;
  // The real path, because $ORIGIN is the directory of the file and not of a link to it.
  const auto program = real_path(resolve_path(directory.empty() ? "." : directory, path));
  const auto loader = program ? elf_loader(*program) : std::nullopt;
  // Only glibc's loader is known to list the libraries without running the program.
  if (!loader || !(base_name(*loader).starts_with("ld-linux") || base_name(*loader).starts_with("ld64.so")))
    return {};

  Command lister{*loader, {*loader, *program}, environment, directory};
  lister.environment.set("LD_TRACE_LOADED_OBJECTS", "1");
  const Captured run = run_and_capture(std::move(lister), kPatience, kLongestListing).value_or(Captured{});
  const std::string& listing = run.output;
  const std::string complaints = too_old != nullptr ? run.errors + run.output : "";
  for (const std::string_view line : split(complaints, '\n')) {
    const size_t end = line.find(": version `");  // "app: /lib/libz.so.1: version `Z_2' not found"
    if (end != std::string_view::npos) too_old->emplace(base_name(line.substr(0, end)));
  }

  std::map<std::string, std::string> libraries;
  for (const std::string_view line : split(listing, '\n')) {
    const size_t arrow = line.find(" => ");  // "libm.so.6 => /lib/libm.so.6 (0x...)", or "=> not found"
    if (arrow == std::string_view::npos) continue;
    const std::string_view place = line.substr(arrow + 4, line.rfind(" (0x") - arrow - 4);
    libraries[std::string(trim(line.substr(0, arrow)))] = place == "not found" ? "" : place;
  }
  return libraries;
}

}  // namespace rankrun::os
