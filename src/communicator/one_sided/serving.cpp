#include "communicator/one_sided/serving.hpp"

#include <mutex>

namespace halyard::communicator::one_sided {

bool AttachedPieces::attach(ConstView memory) {
  if (memory.empty()) {
    empty_.insert(memory.data());
    return true;
  }
  const auto start = std::bit_cast<std::uintptr_t>(memory.data());
  const auto after = ends_.lower_bound(start + memory.size());
  if (after != ends_.begin() && std::prev(after)->second > start) return false;
  ends_.emplace(start, start + memory.size());
  return true;
}

bool AttachedPieces::detach(const void* start) {
  return !empty_.extract(start).empty() || ends_.erase(std::bit_cast<std::uintptr_t>(start)) != 0;
}

bool AttachedPieces::cover(Extent run) const {
  auto next = ends_.upper_bound(run.offset);
  if (next == ends_.begin()) return false;
  std::uint64_t end = std::prev(next)->second;
  for (; !run.lies_within(end); end = next++->second) {
    if (next == ends_.end() || next->first != end) return false;
  }
  return true;
}

void ServedPart::serve(Bytes steps, std::string& answers) const {
  for (protocol::WireReader in{steps}; !in.rest().empty();) {
    const std::optional<Step> step = Step::decode(in);
    if (!step) return;
    const std::size_t fetched = step->update.fetches ? step->size : 0;
    if (answers.size() + 1 + fetched > limits::max_header_size) return;
    const Extent run{step->offset, step->size};
    Refusal refusal = is_defined(step->update, custom) ? Refusal::none : Refusal::undefined;
    if (attached != nullptr ? !attached->cover(run) : !run.lies_within(part.size))
      refusal = Refusal::out_of_bounds;
    answers.push_back(static_cast<char>(refusal));
    if (refusal != Refusal::none) continue;
    const Operands operands{step->input.data(), step->expected.data(), extend(answers, fetched)};
    std::unique_lock updating{part.control->updating, std::defer_lock};
    if (step->update.is_atomic()) updating.lock();
    apply(step->update, custom, {place_in(part, run.offset), run.size}, operands);
  }
}

}  // namespace halyard::communicator::one_sided
