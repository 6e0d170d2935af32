// Gives command lines to rankrun's parser, and launches nothing.
//
//   read_lines PLUGIN_OPTIONS [FILE TEXT]...
//
// Each line of stdin is a command, with a tab between its words. Each line of stdout is the answer:
// "accepted" or "refused", a tab, and the program's name or the reason. PLUGIN_OPTIONS lists the options of
// Slurm's plugins that take a value. A file that a command names is empty, unless its text is given.
#include <algorithm>
#include <iostream>
#include <map>

#include "cli/command_line.h"
#include "cli/srun_line.h"

namespace rankrun {
namespace {

class LineReader {
 public:
  explicit LineReader(const std::vector<std::string>& arguments) : plugin_options_(arguments[0]) {
    for (size_t next = 1; next + 1 < arguments.size(); next += 2)
      files_[arguments[next]] = arguments[next + 1];
  }

  std::string answer(const std::string& line) {
    const auto parts = split(line, '\t');
    const std::vector<std::string> arguments(parts.begin() + 1, parts.end());
    return parts[0] == "srun" ? answer_for_srun(arguments) : parse(parts[0], arguments);
  }

 private:
  std::string parse(std::string_view command, const std::vector<std::string>& arguments) {
    const auto read_file = [&](const std::string& path, size_t) -> Result<std::string> {
      return files_[path];
    };
    const auto request = cli::parse_command_line(command, arguments, caller_, {}, read_file);
    if (!request) return "refused\t" + request.error().message;
    const bool names_program = !request->programs.empty() && !request->programs[0].arguments.empty();
    return "accepted\t" + (names_program ? request->programs[0].arguments[0] : "");
  }

  std::string answer_for_srun(const std::vector<std::string>& arguments) {
    const cli::SrunLine line = cli::read_srun_line(arguments, caller_, [&](const std::string& option) {
      return std::ranges::count(words(plugin_options_), option) > 0;
    });
    if (line.use == cli::SrunLine::Use::kOwnReading) return parse("srun", arguments);
    if (line.use == cli::SrunLine::Use::kUnchanged) return "accepted\t(left to srun)";
    for (const cli::SrunLine::Component& component : line.components) {
      if (!component.command.empty()) return "accepted\t" + component.command[0];
    }
    return "refused\tno program is found";
  }

  const Environment caller_{std::vector<std::string>{"SLURM_JOB_ID=1", "HOME=/home/user"}};
  std::string plugin_options_;
  std::map<std::string, std::string> files_;
};

}  // namespace
}  // namespace rankrun

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  rankrun::LineReader reader({argv + 1, argv + argc});
  for (std::string line; std::getline(std::cin, line);) std::cout << reader.answer(line) << '\n';
}
