// The words in which a pool says why a job has to wait, or can never start.
#pragma once

#include "job/slot_book.h"
#include "wire/diagnosis.h"

namespace rankrun::job {

uint32_t rank_count(const plan::SlotClaim& claim);

Error explain_misfit(const plan::SlotClaim& claim, const SlotBook& book);

// `ahead` jobs have asked before it, and still wait.
Error explain_waiting(const plan::SlotClaim& claim, const SlotBook& book, const wire::PoolView& pool,
                      size_t ahead);

}  // namespace rankrun::job
