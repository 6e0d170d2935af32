#include "cli/job_size.h"

#include "base/text.h"

namespace rankrun::cli {
namespace {

constexpr size_t kCostOfText = 64;
constexpr size_t kCostOfProgram = 512;

}  // namespace

Result<> JobSize::add(size_t bytes) {
  bytes_ += bytes;
  if (bytes_ <= kMaxJobSize) return {};
  return fail(format("the job's programs, arguments and variables take more than the limit of {}",
                     size_text(kMaxJobSize)),
              "Let one program choose its work by $RANKRUN_RANK.");
}

Result<> JobSize::add_text(std::string_view text) { return add(kCostOfText + text.size()); }

Result<> JobSize::add_edits(std::span<const plan::VariableEdit> edits) {
  size_t bytes = 0;
  for (const plan::VariableEdit& edit : edits)
    bytes += kCostOfText + edit.name.size() + (edit.value ? edit.value->size() : 0);
  return add(bytes);
}

Result<> JobSize::add_program(std::span<const std::string> arguments, std::string_view directory) {
  size_t bytes = kCostOfProgram + directory.size();
  for (const std::string& argument : arguments) bytes += kCostOfText + argument.size();
  return add(bytes);
}

}  // namespace rankrun::cli
