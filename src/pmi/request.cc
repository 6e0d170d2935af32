#include "pmi/request.h"

#include "base/text.h"

namespace rankrun::pmi {
namespace {

constexpr size_t kPmi2LengthSize = 6;

tl::unexpected<Error> oversized() {
  return fail(format("a PMI message is longer than the limit of {} KiB", kMaxMessage >> 10));
}

tl::unexpected<Error> malformed(std::string_view text) {
  return fail(format("a PMI message is malformed: '{}'", printable(text, 80)));
}

// Free text is always the last field, and clients do not escape its spaces.
bool takes_rest_of_line(std::string_view name, const Request& so_far) {
  return name == "message" || name == "msg" || name == "error_msg" || (name == "value" && so_far.find("key"));
}

Result<Request> parse_pmi1_line(std::string_view line) {
  if (!line.starts_with("cmd=")) return malformed(line);
  Request request;
  for (std::string_view rest = line; !rest.empty();) {
    std::string_view field = rest.substr(0, rest.find(' '));
    const size_t equals = field.find('=');
    if (equals == std::string_view::npos || equals == 0) return malformed(line);
    if (takes_rest_of_line(field.substr(0, equals), request)) field = rest;
    request.add(field.substr(0, equals), std::string(field.substr(equals + 1)));
    rest = trim(rest.substr(field.size()));
  }
  return request;
}

Result<Request> parse_pmi1_block(std::string_view block) {
  Request request;
  for (const std::string_view line : split(block, '\n')) {
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) return malformed(line);
    request.add(line.substr(0, equals), std::string(line.substr(equals + 1)));
  }
  return request;
}

Result<Request> parse_pmi2_body(std::string_view body) {
  if (!body.starts_with("cmd=")) return malformed(body);
  Request request;
  for (size_t at = 0; at < body.size();) {
    const size_t equals = body.find_first_of("=;", at);
    if (equals == std::string_view::npos || body[equals] != '=') return malformed(body);
    const std::string_view name = body.substr(at, equals - at);
    std::string value;
    for (at = equals + 1; at < body.size() && (body[at] != ';' || body.substr(at, 2) == ";;"); ++at) {
      value += body[at];
      if (body[at] == ';') ++at;
    }
    if (at == body.size()) return malformed(body);
    ++at;  // past the ';' that ends the field
    request.add(name, std::move(value));
  }
  return request;
}

}  // namespace

std::optional<std::string_view> Request::find(std::string_view name) const {
  for (const auto& [field, value] : fields_) {
    if (field == name) return value;
  }
  return std::nullopt;
}

Result<std::string_view> Request::require(std::string_view name) const {
  if (const auto value = find(name)) return *value;
  return fail(format("a PMI message is malformed: {} has no {}", in_quotes(command()), name));
}

Result<std::optional<Request>> take_pmi1_request(std::string_view& input) {
  const bool is_block = input.starts_with("mcmd=");
  const std::string_view terminator = is_block ? "\nendcmd\n" : "\n";
  const size_t end = input.find(terminator);
  if (std::min(end, input.size()) > kMaxMessage) return oversized();
  if (end == std::string_view::npos) {
    // Noise is refused at once: its writer may never send a newline.
    const std::string_view start = trim(input).substr(0, 4);
    if (!std::string_view("cmd=").starts_with(start) && !std::string_view("mcmd").starts_with(start)) {
      return malformed(input);
    }
    return std::nullopt;
  }
  const std::string_view text = input.substr(0, end);
  input.remove_prefix(end + terminator.size());
  return is_block ? parse_pmi1_block(text) : parse_pmi1_line(trim(text));
}

Result<std::optional<Request>> take_pmi2_request(std::string_view& input) {
  if (input.size() < kPmi2LengthSize) return std::nullopt;
  const auto length = parse_integer<size_t>(trim(input.substr(0, kPmi2LengthSize)));
  if (!length) return malformed(input);
  if (*length > kMaxMessage) return oversized();
  if (input.size() < kPmi2LengthSize + *length) return std::nullopt;
  const std::string_view body = input.substr(kPmi2LengthSize, *length);
  input.remove_prefix(kPmi2LengthSize + *length);
  return parse_pmi2_body(body);
}

std::string pmi2_response(const Request& request, Fields fields) {
  std::string body;
  const auto append = [&](std::string_view name, std::string_view value) {
    body.append(name).append("=").append(join(split(value, ';'), ";;")).append(";");
  };
  append("cmd", format("{}-response", request.command()));
  if (const auto thread = request.find("thrid")) append("thrid", *thread);
  for (const auto& [name, value] : fields) append(name, value);
  return format("{:<{}}{}", body.size(), kPmi2LengthSize, body);
}

}  // namespace rankrun::pmi
