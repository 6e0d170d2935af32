#include "pmix/log_upcall.h"

#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "pmix/names.h"

namespace rankrun::pmix {
namespace {

// Spelled out, because older headers lack them.
constexpr std::string_view kFoldKey = "pmix.log.agg";
constexpr std::string_view kHelpFileKey = "pmix.log.key";
constexpr std::string_view kHelpTopicKey = "pmix.log.val";
// kHelpFileKey, under a name that libpmix does not know.
constexpr std::string_view kHiddenHelpFileKey = "rankrun.log.key";

using InnerLog = pmix_status_t(const pmix_proc_t* source, const pmix_info_t* data, size_t count,
                               pmix_info_t* directives, size_t directive_count, pmix_op_cbfunc_t done,
                               void* context);

Library* logging_library = nullptr;  // libpmix gives its callbacks no context
InnerLog* inner_log = nullptr;
void (*destruct_leaked_value)(pmix_value_t*) = nullptr;  // null if libpmix frees a message itself

// Before 6.1, libpmix drops every message whose topic it has ever seen. Which ranks repeated it would be
// unknown, and of a launch's jobs only the first would be told of an error.
pmix_status_t log_with_topic_hidden(const pmix_proc_t* source, const pmix_info_t* data, size_t count,
                                    pmix_info_t* directives, size_t directive_count, pmix_op_cbfunc_t done,
                                    void* context) {
  for (pmix_info_t& directive : std::span(directives, directive_count)) {
    if (directive.key == kHelpFileKey)
      directive.key[kHiddenHelpFileKey.copy(directive.key, PMIX_MAX_KEYLEN)] = '\0';
  }
  return inner_log(source, data, count, directives, directive_count, done, context);
}

void free_if_leaked(Infos infos) {
  if (destruct_leaked_value == nullptr) return;
  auto* owned = const_cast<pmix_info_t*>(infos.data());
  for (pmix_info_t& info : std::span(owned, infos.size())) destruct_leaked_value(&info.value);
  std::free(owned);
}

std::string topic_in(Infos directives) {
  const pmix_value_t* folds = value_in(directives, kFoldKey);
  const std::string file = text_in(directives, kHelpFileKey) + text_in(directives, kHiddenHelpFileKey);
  const std::string topic = text_in(directives, kHelpTopicKey);
  const bool is_each_wanted = folds != nullptr && folds->type == PMIX_BOOL && !folds->data.flag;
  return is_each_wanted || file.empty() || topic.empty() ? "" : format("{}: {}", file, topic);
}

// `done` must not be called from here: libpmix holds a lock that it takes.
void on_log(const pmix_proc_t* source, const pmix_info_t* data, size_t count, const pmix_info_t* directives,
            size_t directive_count, pmix_op_cbfunc_t done, void* context) {
  const Infos entries(data, count);
  const Infos settings(directives, directive_count);
  const pmix_proc_t sender = source != nullptr ? *source : make_proc(kServerName, 0);
  std::vector<wire::LibraryMessage> texts;
  for (const bool is_error : {false, true}) {
    wire::LibraryMessage entry{sender.rank,
                               is_error ? wire::Stream::kError : wire::Stream::kOutput,
                               texts.empty() ? topic_in(settings) : "",
                               {}};
    for (const pmix_info_t& info : entries) {
      const std::string text = text_in({&info, 1}, is_error ? PMIX_LOG_STDERR : PMIX_LOG_STDOUT);
      entry.text += text.empty() || text.ends_with('\n') ? text : text + '\n';
    }
    if (!entry.text.empty()) texts.push_back(std::move(entry));
  }
  logging_library->post(sender.nspace, [=, texts = std::move(texts)](Requests* job) {
    pmix_status_t status = job == nullptr || texts.empty() ? PMIX_ERR_NOT_SUPPORTED : PMIX_SUCCESS;
    for (const wire::LibraryMessage& entry : texts) {
      if (job == nullptr) break;
      const bool is_taken = job->log(entry);
      if (!is_taken) status = PMIX_ERR_OUT_OF_RESOURCE;
    }
    if (done != nullptr) done(status, context);
    if (sender.nspace == kServerName) return;  // libpmix frees its own messages
    free_if_leaked(entries);
    free_if_leaked(settings);
  });
}

}  // namespace

void prepare_for_logging(os::SharedLibrary& libpmix, const Version& version) {
  if (version < Version{4}) return;  // it could not be read
  if (version < Version{6, 1}) {
    InnerLog** entry = nullptr;  // a structure that holds one function
    libpmix.find("pmix_plog", entry);
    if (entry != nullptr) inner_log = std::exchange(*entry, log_with_topic_hidden);
  }
  // These never free a client's message, which is 3 kB a call. 4.1 does, and a later one may.
  if ((version >= Version{4, 2, 2} && version <= Version{5, 0, 11}) || version == Version{6, 1, 0})
    libpmix.find("PMIx_Value_destruct", destruct_leaked_value);
}

void add_log_upcall(Library& library, pmix_server_module_t& table) {
  logging_library = &library;
  table.log = on_log;
}

}  // namespace rankrun::pmix
