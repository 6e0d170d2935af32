#include "pmix/query_upcall.h"

#include "base/text.h"
#include "pmix/dynamic_upcalls.h"

namespace rankrun::pmix {
namespace {

// Spelled out, because older headers lack it. libpmix 5.0.8's own answer to it may be about any job.
constexpr std::string_view kHostsQuery = "pmix.qry.node";

Library* queried_library = nullptr;  // libpmix gives its callbacks no context

struct Question {
  std::vector<std::string> keys;
  std::string name_space;  // of the job that it is about, if it names one
};

Question question_in(std::span<const pmix_query_t> queries) {
  Question question;
  for (const pmix_query_t& query : queries) {
    for (std::string& key : strings_of(query.keys)) question.keys.push_back(std::move(key));
    if (question.name_space.empty())
      question.name_space = text_in({query.qualifiers, query.nqual}, PMIX_NSPACE);
  }
  return question;
}

// Leaves out each key that it does not know. Given no answer about a job's peers, libpmix finds them itself.
InfoList answers_to(const Question& question, const Library& library) {
  InfoList infos;
  for (const std::string& key : question.keys) {
    // MPI adds its own two process sets, and the launcher defines no others.
    if (key == PMIX_QUERY_NUM_PSETS) infos.add(key, PMIX_SIZE).data.size = 0;
    if (key == PMIX_QUERY_PSET_NAMES) infos.add_text(key, "");
    if (key == PMIX_QUERY_NAMESPACES) infos.add_text(key, join(library.known_name_spaces(), ","));
    if (key == kHostsQuery && library.knows(question.name_space))
      infos.add_text(key, library.hosts_of(question.name_space));
  }
  return infos;
}

pmix_status_t on_query(pmix_proc_t*, pmix_query_t* queries, size_t count, pmix_info_cbfunc_t done,
                       void* context) {
  const Question question = question_in({queries, count});
  queried_library->post_once_known(question.name_space, [=] {
    InfoList infos = answers_to(question, *queried_library);
    const pmix_status_t status = infos.size() > 0 ? PMIX_SUCCESS : PMIX_ERR_NOT_SUPPORTED;
    answer_with(std::move(infos), status, done, context);
  });
  return PMIX_SUCCESS;
}

}  // namespace

void add_query_upcall(Library& library, pmix_server_module_t& table) {
  queried_library = &library;
  table.query = on_query;
}

}  // namespace rankrun::pmix
